-- Deletes a part of the oldest finished run that was mirrored more than `retention_ms` ago.
--   reply: that run's id, if there was one
function transitions.purge(args)
  local before = digits(NOW - args.retention_ms)
  local id = call('ZRANGEBYSCORE', 'agentd:mirrored', 0, before, 'LIMIT', 0, 1)[1]
  if not id then return false end
  local run = Rows.salvage('run', id) -- a damaged run must not hold up the others
  Keys.discard_mistyped_of_run(run)
  call('ZREM', 'agentd:runs', id)
  for _, actor in ipairs(call('LPOP', key(run, 'actors'), 500) or {}) do
    Keys.delete_actor(actor)
  end
  if call('EXISTS', key(run, 'actors')) == 0 then
    for _, prefix in ipairs(call('SMEMBERS', key(run, 'prefixes'))) do
      if call('GET', prefix) == 'warm' then call('DEL', prefix) end
    end
    RequestKeys.release(run)
    Keys.delete_run(run)
    call('ZREM', 'agentd:mirrored', id)
  end
  return id
end
