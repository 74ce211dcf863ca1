-- The run's changes are on its branch, so its last actor completes.
--   args: branch, changed_files (JSON), notice
--   events: run_notice, actor_send, actor_complete
transitions.end_commit = fenced(function(actor, args)
  local run = Run.of(actor)
  run.uncommitted, run.branch = nil, args.branch
  call('SET', key(run, 'changed_files'), args.changed_files)
  Events.emit(actor, 'run_notice', { text = args.notice })
  Life.complete(actor, Merging.leave(actor))
  return { released = true }
end)
