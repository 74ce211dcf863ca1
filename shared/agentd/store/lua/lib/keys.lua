-- The keys of a run and of an actor, with their types, and the checks for a lost or damaged one.
-- A key that is not listed here outlives its run.

do
  local SHARED = {
    ready = 'stream', suspects = 'stream',
    timers = 'zset', audits = 'zset', batches = 'zset', workers = 'zset', runs = 'zset',
    mirrored = 'zset', unmirrored = 'set', removed = 'set',
    ['workers:info'] = 'hash', pulse = 'hash', saving = 'hash', keys = 'hash',
  }
  local OF_RUN = {
    events = 'stream',
    setup = 'string', result = 'string', changed_files = 'string', protections = 'string',
    actors = 'list', backlog = 'list', handoffs = 'list', merges = 'list',
    idle = 'zset', stuck = 'zset', timers = 'zset', outage = 'zset',
    prefixes = 'set', batches = 'set',
    reply_lengths = 'hash', recording = 'hash', project_files = 'hash', sent = 'hash',
  }
  local OF_ACTOR = {
    mailbox = 'stream', expected = 'set', queue = 'zset',
    history = 'list', children = 'list', answers = 'list',
    settings = 'string', said = 'string', first_call = 'string',
    behavior = 'hash', capabilities = 'hash', call = 'hash', batched = 'hash', result = 'hash',
  }

  local function delete(row_key, types)
    local keys = { row_key }
    for part in pairs(types) do keys[#keys + 1] = row_key .. ':' .. part end
    call('UNLINK', unpack(keys))
    Rows.forget(row_key)
  end

  function Keys.delete_run(run)
    delete(run.key, OF_RUN)
  end

  function Keys.delete_actor(id)
    delete('agentd:actor:' .. id, OF_ACTOR)
  end

  local function mistyped(prefix, types)
    local found = {}
    for part, expected in pairs(types) do
      local actual = call('TYPE', prefix .. ':' .. part).ok
      if actual ~= 'none' and actual ~= expected then found[#found + 1] = prefix .. ':' .. part end
    end
    return found
  end

  local function discard(keys)
    if keys[1] then call('DEL', unpack(keys)) end
  end

  -- The shared keys are indexes, which audits and heartbeats fill again.
  function Keys.discard_mistyped_shared()
    discard(mistyped('agentd', SHARED))
    Ready.open()
  end

  function Keys.discard_mistyped_of_run(run)
    discard(mistyped(run.key, OF_RUN))
  end

  function Keys.discard_mistyped_of_actor(actor)
    discard(mistyped(actor.key, OF_ACTOR))
  end

  -- The ids of an actor and its descendants, oldest first, for a run that has lost its list.
  function Keys.family_of(root_id)
    local ids = { root_id }
    for _, id in ipairs(ids) do
      for _, child in ipairs(redis.pcall('LRANGE', 'agentd:actor:' .. id .. ':children', 0, -1)) do
        ids[#ids + 1] = child
      end
    end
    return ids
  end

  function Keys.fault(name)
    local how = call('EXISTS', name) == 0 and 'missing' or 'damaged'
    return 'damaged: the Redis key ' .. name .. ' is ' .. how
  end

  -- Each check is {the key's part, the command that measures it, the measure}.
  local function first_fault(row, types, checks)
    local wrong = mistyped(row.key, types)[1]
    if wrong then return Keys.fault(wrong) end
    for _, check in ipairs(checks) do
      local name = key(row, check[1])
      if call(check[2], name) ~= check[3] then return Keys.fault(name) end
    end
  end

  function Keys.fault_of_run(run)
    if not run.status or not run.root then return Keys.fault(run.key) end
    return first_fault(run, OF_RUN, { { 'setup', 'EXISTS', 1 }, { 'actors', 'LLEN', run.actors },
      { 'backlog', 'LLEN', run.backlog } })
  end

  -- For an actor that has not ended.
  function Keys.fault_of_actor(actor, run)
    if actor.run ~= run.id or not actor.state then return Keys.fault(actor.key) end
    local fault = first_fault(actor, OF_ACTOR, {
      { 'settings', 'EXISTS', 1 }, { 'behavior', 'EXISTS', 1 }, { 'capabilities', 'EXISTS', 1 },
      { 'history', 'LLEN', actor.length }, { 'children', 'LLEN', actor.created },
      { 'mailbox', 'XLEN', actor.unread_mail + actor.unread_results },
      { 'queue', 'ZCARD', actor.queued } })
    if fault then return fault end
    if actor.alarm and not Timers.is_set(actor, 'alarm') then
      return Keys.fault(key(run, 'timers'))
    end
    local batch_key = actor.batch and 'agentd:batch:' .. actor.batch
    if batch_key and call('TYPE', batch_key).ok ~= 'hash' then return Keys.fault(batch_key) end
    if actor.listed and not call('ZSCORE', key(run, actor.listed), actor.id) then
      return Keys.fault(key(run, actor.listed))
    end
  end
end
