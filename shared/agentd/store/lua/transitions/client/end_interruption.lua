-- A client now works on an embedded run, which goes on if it paused only for want of one.
--   args: run
--   events: run_resume
function transitions.end_interruption(args)
  local run = Run.get(args.run) or refuse('unknown_run', args.run)
  if run.status == 'paused' and (run.halted or run.moving > 0) then Run.resume(run) end
end
