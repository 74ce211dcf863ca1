-- Blocks the actor until a person approves or denies this one call.
--   args: tool, call_id, input (JSON)
--   events: actor_wait
transitions.ask_approval = fenced(function(actor, args)
  actor.asks_about = args.call_id
  return Actor.block(actor, { waiting_for = 'approval', detail = args.tool,
    raw = { call_id = quote(args.call_id), input = args.input } })
end)
