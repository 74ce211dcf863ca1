-- Stops the spending. Calls under way finish, and the run pauses when its last lease ends.
--   args: run
--   events: run_pause
function transitions.interrupt(args)
  local run = Run.unfinished(args.run)
  run.halted = 'yes'
  Run.needs_review(run)
end
