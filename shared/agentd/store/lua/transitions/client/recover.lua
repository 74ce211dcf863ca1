-- Whatever worked on an embedded run is gone: its process died, or gives up its calls.
-- If it was running, it has been paused since its last event.
--   args: run, changed_files (JSON, if the caller has saved the run's files),
--         goes_on (the caller works on it from here, so it does not pause)
--   events: model_retry, run_pause
function transitions.recover(args)
  local run = Run.get(args.run) or refuse('unknown_run', args.run)
  local died_at = run.active_at
  Workers.remove_all()
  run.program_until = 0
  Saving.delays_stop(run)
  Saving.finish(run, args.changed_files)
  if run.status == 'running' and run.live > 0 and not args.goes_on then
    Run.pause(run, 'interrupted', died_at)
  end
end
