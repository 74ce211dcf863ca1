-- A worker has saved what a run changed in one period, so the run can pause or complete.
--   args: run, period, and changed_files (JSON) or notice (why it failed)
--   events: run_notice, run_pause or run_complete
function transitions.finish_saving(args)
  local run = Run.get(args.run)
  if not run or run.saving ~= args.period + 1 then return end
  if args.notice then Events.emit(Actor.get(run.root), 'run_notice', { text = args.notice }) end
  Saving.finish(run, args.changed_files)
end
