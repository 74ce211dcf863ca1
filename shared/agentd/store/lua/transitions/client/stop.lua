-- A person cancels an actor and its subtree.
--   args: actor, reason, carry_on
--   events: as for cancel, then run_complete or run_resume
function transitions.stop(args)
  local actor = Actor.get(args.actor) or refuse('unknown_actor', args.actor)
  local run = Run.unfinished(actor.run)
  local live = run.live
  Life.stop(actor, 'cancelled', args.reason)
  if run.live == live then refuse('finished_actor', actor.id) end
  if args.carry_on then Run.carry_on(run) end
end
