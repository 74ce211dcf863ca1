-- A person cancels an actor and its subtree.
--   args: run, actor, reason, resume_if_paused
--   events: as for cancel, then run_complete or run_resume
function transitions.cancel_by_human(args)
  local actor, named = Actor.get(args.actor), Run.get(args.run)
  -- No audit looks at a paused run, so these errors are what ends a damaged one.
  assert(named or not actor or actor.run ~= args.run, 'the run has lost its row')
  assert(actor or not named or named.root ~= args.actor, 'the run has lost its root')
  if not actor then refuse('unknown_actor', args.actor) end
  local run = Run.unfinished(actor.run)
  local live = run.live
  Life.stop(actor, 'cancelled', args.reason)
  if run.live == live then refuse('finished_actor', actor.id) end
  if args.resume_if_paused then Run.resume_if_paused(run) end
end
