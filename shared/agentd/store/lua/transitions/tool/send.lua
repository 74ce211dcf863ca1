-- The tool `send`, stored together with its result.
--   args: to, customer, payload, urgent, result
--   events: actor_send, tool_result
transitions.send = fenced(function(actor, args)
  if args.to ~= HUMAN then Actor.addressee(args.to, actor.run) end
  if args.customer ~= HUMAN then Actor.addressee(args.customer, actor.run) end
  if args.to == HUMAN then actor.asked = 'yes' end
  Mail.send(actor, { kind = 'message', from = actor.id, to = args.to, customer = args.customer,
    urgent = args.urgent or nil }, args.payload)
  Turn.store_result(actor, args.result)
end)
