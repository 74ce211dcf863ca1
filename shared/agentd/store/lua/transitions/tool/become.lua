-- The tool `become`, stored together with its result. The turn keeps the behavior it began with.
--   args: prompt, tools and context (each only if given), reason, forget, result
--   events: actor_become, tool_result
transitions.become = fenced(function(actor, args)
  local now = call('HMGET', key(actor, 'behavior'), 'tools', 'context', 'context_format')
  local behavior = { prompt = args.prompt, tools = args.tools or now[1],
    context = args.context or { text = now[2], format = now[3] } }
  Actor.set_behavior(actor, behavior)
  actor.became, actor.forget = 'yes', args.forget and 'yes' or nil
  Events.emit(actor, 'actor_become',
    { new_behavior = Events.summary(args.prompt),
      reason = args.reason and Events.summary(args.reason) or null },
    { tools = behavior.tools })
  Turn.store_result(actor, args.result)
end)
