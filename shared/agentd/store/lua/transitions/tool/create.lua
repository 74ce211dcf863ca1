-- The tool `create`, stored together with its result.
--   args: child (as in Life.begin), customer, create_limit, most_actors, result
--   events: actor_create, actor_send, tool_result
transitions.create = fenced(function(actor, args)
  local run = Run.of(actor)
  if actor.created >= args.create_limit then refuse('create_limit', digits(args.create_limit)) end
  if (args.child.limit or 0) > Ledger.limit(actor) then
    refuse('cost_limit', string.format('%g', Ledger.limit(actor) / 1e9))
  end
  if args.customer ~= HUMAN then Actor.addressee(args.customer, actor.run) end
  Life.check_room(run, { args.child }, args.most_actors)
  Life.begin(run, actor, args.customer, args.child)
  Turn.store_result(actor, args.result)
end)
