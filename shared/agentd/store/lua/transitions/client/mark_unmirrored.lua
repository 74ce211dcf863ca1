-- The watcher's files were deleted, so it is to write the events of every run again.
function transitions.mark_unmirrored()
  for _, id in ipairs(call('ZRANGE', 'agentd:runs', 0, -1)) do
    call('SADD', 'agentd:unmirrored', id)
  end
end
