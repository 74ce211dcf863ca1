-- Blocks the actor until a person approves or denies this call, unless one has done so for all.
--   args: tool, call_id, input (JSON)
--   reply: {decided}, the record of that decision; or {released}
--   events: tool_decision or actor_wait
transitions.ask_approval = fenced(function(actor, args)
  local decision = Approvals.for_every_call(Run.of(actor), args.tool)
  if decision then
    return { decided = Approvals.record(actor, args.tool, args.call_id, decision) }
  end
  actor.asks_about = args.call_id
  return Actor.block(actor, { waiting_for = 'approval', detail = args.tool,
    raw = { call_id = quote(args.call_id), input = args.input } })
end)
