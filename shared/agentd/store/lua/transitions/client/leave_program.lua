-- A program's client lets go of it. If its code has run to the end, the root completes, and the
-- asks that it left unanswered are cancelled. A run that has paused stays unfinished.
--   args: run, holder, has_finished
--   reply: whether the root has ended
--   events: actor_wait or actor_complete, then run_pause or run_complete
function transitions.leave_program(args)
  local root, run = Program.held_root(args)
  local completes = args.has_finished and (root.expected == 0 or Run.is_active(run))
  Program.release(run)
  if Actor.has_ended(root) then return true end
  if not completes then
    Program.review(root)
    return false
  end
  for _, id in ipairs(call('SMEMBERS', key(root, 'expected'))) do
    Life.stop(Actor.get(id), 'cancelled', 'the program has ended')
  end
  Life.complete(root, plain(''))
  return true
end
