-- What Redis has to hold for a run and for its actors, and the words for what it does not.

do
  local SHARED = { ready = 'stream', suspects = 'stream', timers = 'zset', audits = 'zset',
    workers = 'zset', ['workers:info'] = 'hash', pulse = 'hash', saving = 'hash',
    unmirrored = 'set', mirrored = 'zset', runs = 'zset', batches = 'zset' }
  local OF_RUN = { events = 'stream', setup = 'string', result = 'string', actors = 'list',
    changed_files = 'string', protections = 'string', backlog = 'list', handoffs = 'list',
    idle = 'zset', stuck = 'zset', timers = 'zset', prefixes = 'set', batches = 'set',
    outage = 'zset', reply_lengths = 'hash', merges = 'list' }
  local OF_ACTOR = { mailbox = 'stream', history = 'list', children = 'list', answers = 'list',
    behavior = 'hash', capabilities = 'hash', call = 'hash', settings = 'string', said = 'string',
    first_call = 'string', expected = 'set', queue = 'zset', result = 'hash', batched = 'hash' }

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
    if actor.listed and not call('ZSCORE', key(run, actor.listed), actor.id) then
      return Keys.fault(key(run, actor.listed))
    end
  end
end
