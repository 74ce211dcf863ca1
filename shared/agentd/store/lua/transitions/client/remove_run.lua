-- Ends a finished run's retention, so that `purge` deletes it and the watcher deletes its files.
--   args: run
function transitions.remove_run(args)
  local run = Run.get(args.run) or refuse('unknown_run', args.run)
  if run.status == 'running' or run.status == 'paused' then refuse('unfinished_run', run.id) end
  call('SREM', 'agentd:unmirrored', run.id) -- first, since a full Redis takes only a deletion
  call('ZADD', 'agentd:mirrored', 0, run.id)
  call('SADD', 'agentd:removed', run.id)
end
