-- A client's keys, which make a request safe to repeat. A key is {name, content}, both digests.
-- That of a run may have `replaces`: the finished run that the name is now taken from.

do
  local RUNS = 'agentd:keys'

  -- The run that this key has started already, if there is one.
  function RequestKeys.earlier_run(given)
    local id = call('HGET', RUNS, given.name)
    local run = id and id ~= given.replaces and Run.get(id)
    if run and run.key_content ~= given.content then refuse('key_reused', run.id) end
    return run
  end

  function RequestKeys.bind(given, run)
    run.key_name, run.key_content = given.name, given.content
    call('HSET', RUNS, given.name, run.id)
  end

  function RequestKeys.release(run)
    if run.key_name and call('HGET', RUNS, run.key_name) == run.id then
      call('HDEL', RUNS, run.key_name)
    end
  end

  -- Whether a message with this key has been sent in the run.
  function RequestKeys.was_sent(given, run)
    local content = call('HGET', key(run, 'sent'), given.name)
    if content and content ~= given.content then refuse('key_reused', run.id) end
    return content
  end

  function RequestKeys.note_sent(given, run)
    call('HSET', key(run, 'sent'), given.name, given.content)
  end
end
