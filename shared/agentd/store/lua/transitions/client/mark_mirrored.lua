-- The watcher has written a run's events up to `seq`. A finished run's retention starts here.
--   args: run, seq
function transitions.mark_mirrored(args)
  local run = Run.get(args.run)
  -- After a failover the file may also be ahead, with events that were taken back.
  if run and run.seq ~= args.seq and call('EXISTS', key(run, 'events')) == 1 then return end
  call('SREM', 'agentd:unmirrored', args.run)
  if run and run.live == 0 and run.saving == 0 then
    call('ZADD', 'agentd:mirrored', 'NX', digits(NOW), run.id)
  end
end
