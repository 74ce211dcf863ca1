-- A person cancels an actor and its subtree.
--   args: actor, reason, resume_if_paused
--   events: as for cancel, then run_complete or run_resume
function transitions.cancel_by_human(args)
  local actor = Actor.get(args.actor) or refuse('unknown_actor', args.actor)
  local run = Run.unfinished(actor.run)
  local live = run.live
  Life.stop(actor, 'cancelled', args.reason)
  if run.live == live then refuse('finished_actor', actor.id) end
  if args.resume_if_paused then Run.resume_if_paused(run) end
end
