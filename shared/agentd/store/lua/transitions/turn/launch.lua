-- Ends a workflow's turn: creates the children for the jobs that can start, then awaits a result.
--   args: children, record, more (there are other jobs to start at once), unlaunched (how many),
--         most_actors
--   events: actor_create and actor_send for each child, actor_wait
transitions.launch = fenced(function(actor, args)
  local run = Run.of(actor)
  Life.check_room(run, args.children, args.most_actors)
  if args.record then Actor.append(actor, args.record) end
  for _, child in ipairs(args.children) do
    Life.begin(run, actor, actor.id, child)
  end
  actor.deaths, actor.unlaunched = 0, args.unlaunched
  if args.more then
    actor.in_turn = nil
    Actor.wake(actor)
  else
    Turn.close(actor, { any = true })
  end
  return { released = true }
end)
