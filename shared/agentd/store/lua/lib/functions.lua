-- Calls of Python functions, which run in the programs that serve them. A call is offered, then
-- claimed, then has its result. Those of an actor's last reply are kept in its hash `call`, in the
-- fields 'ID request', 'ID server', 'ID deadline' and 'ID result'.
-- The client that submitted the run gets its calls while it serves them. Otherwise anybody may.

do
  local SERVER_MS, CLAIM_MS, OFFER_MS = 5000, 8000, 600000

  local function queue_key(name, client)
    return 'agentd:function:' .. name .. (client and ':' .. client or '')
  end

  local function served_by(client)
    return 'agentd:functions:' .. client
  end

  local function excuse_of(client)
    return served_by(client) .. ':blocked'
  end

  function Functions.get(actor, id, field)
    return call('HGET', key(actor, 'call'), id .. ' ' .. field)
  end

  function Functions.set(actor, id, field, value)
    call('HSET', key(actor, 'call'), id .. ' ' .. field, value)
  end

  function Functions.forget_earlier_replies(actor)
    local calls, reply = key(actor, 'call'), digits(actor.calls)
    if call('HGET', calls, 'reply') == reply then return end
    call('DEL', calls)
    call('HSET', calls, 'reply', reply)
  end

  -- `wanted` is {id, name, request}. Gives the milliseconds after which to offer it again.
  function Functions.offer(actor, wanted)
    local submitter = Run.of(actor).submitter
    local is_served = submitter and call('SISMEMBER', served_by(submitter), wanted.name) == 1
    local queue = queue_key(wanted.name, is_served and submitter)
    call('HDEL', key(actor, 'call'), wanted.id .. ' server', wanted.id .. ' deadline')
    Functions.set(actor, wanted.id, 'request', wanted.request)
    call('ZADD', queue, 'NX', digits(NOW), actor.id .. ' ' .. wanted.id)
    call('PEXPIRE', queue, 2 * OFFER_MS)
    call('PUBLISH', 'agentd:functions', '')
    return is_served and CLAIM_MS or OFFER_MS
  end

  function Functions.is_awaited(actor, id)
    return actor.waiting_for == 'function' and actor.awaits == id
  end

  -- The actor, if that call of it is this client's.
  function Functions.claimed_from(actor_id, id)
    local actor = Actor.get(actor_id)
    return actor and Functions.get(actor, id, 'server') == CLIENT and actor
  end

  function Functions.renew(actor, id)
    Functions.set(actor, id, 'deadline', digits(NOW + CLAIM_MS))
    if Functions.is_awaited(actor, id) then Timers.set(actor, 'alarm', CLAIM_MS) end
  end

  function Functions.excuse(client)
    call('SET', excuse_of(client), 'yes', 'PX', SERVER_MS)
    call('PEXPIRE', served_by(client), SERVER_MS)
  end

  -- The milliseconds for which the claim on that call still holds, or nil if it has none.
  function Functions.claim_left_ms(actor, id)
    local deadline = Functions.get(actor, id, 'deadline')
    if not deadline then return nil end
    local excused_ms = call('PTTL', excuse_of(Functions.get(actor, id, 'server')))
    return math.max(deadline - NOW, excused_ms, Workers.grace_ms())
  end

  function Functions.announce(names)
    call('DEL', served_by(CLIENT))
    if not names[1] then return end
    call('SADD', served_by(CLIENT), unpack(names))
    call('PEXPIRE', served_by(CLIENT), SERVER_MS)
  end

  -- Gives the request, unless the entry is stale. A run that is not active starts nothing new.
  local function claim(entry)
    local actor_id, id = string.match(entry, '(%S+) (.+)')
    local actor = Actor.get(actor_id)
    local request = actor and Functions.get(actor, id, 'request')
    if not request or Functions.get(actor, id, 'server') then return nil end
    if not Run.is_active(Run.of(actor)) then
      if Functions.is_awaited(actor, id) then Actor.wake(actor) end
      return nil
    end
    Functions.set(actor, id, 'server', CLIENT)
    Functions.renew(actor, id)
    return request
  end

  -- Adds the requests of that function's calls to `claimed`, until it has `room` of them.
  function Functions.claim(name, claimed, room)
    for _, queue in ipairs({ queue_key(name, CLIENT), queue_key(name) }) do
      while #claimed < room do
        local entry = call('ZPOPMIN', queue)[1]
        if not entry then break end
        claimed[#claimed + 1] = claim(entry)
      end
    end
  end
end
