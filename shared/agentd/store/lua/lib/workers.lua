-- Leases. A worker's heartbeat renews all its leases at once. One that has been silent for five
-- seconds is removed: its actors go back on the ready stream, and its tokens no longer pass.

do
  local HEARTBEATS, PULSE = 'agentd:workers', 'agentd:pulse'
  local SILENCE_MS, GRACE_MS = 5000, 2500
  local DEATHS_TO_SUSPECT, DEATHS_TO_FAIL = 3, 5
  local ringing = false

  local function worker_key(worker, part)
    return 'agentd:worker:' .. worker .. ':' .. part
  end

  -- Asks idle workers to tick now. A lost ring costs at most one tick's delay.
  function Workers.ring()
    ringing = true
  end

  function Workers.send_ring()
    if ringing or Ready.has_untaken() then call('PUBLISH', 'agentd:bell', '') end
  end

  -- Tells the holder of a lease to stop the calls and commands that it runs under it.
  function Workers.revoke(actor)
    local list = worker_key(actor.worker, 'revoked')
    call('RPUSH', list, actor.id .. ' ' .. actor.lease)
    call('PEXPIRE', list, 60000)
    Workers.ring()
  end

  function Workers.take_revoked()
    local list = worker_key(CLIENT, 'revoked')
    local revoked = call('LRANGE', list, 0, -1)
    if revoked[1] then call('DEL', list) end
    return revoked[1] and revoked
  end

  function Workers.heartbeat(info)
    local is_new = call('ZADD', HEARTBEATS, digits(NOW), CLIENT) == 1
    if is_new or call('HEXISTS', HEARTBEATS .. ':info', CLIENT) == 0 then
      Ready.open()
      call('SET', 'agentd:format', FORMAT)
      call('HSET', HEARTBEATS .. ':info', CLIENT, info)
    end
  end

  function Workers.any_alive()
    return call('ZCOUNT', HEARTBEATS, digits(NOW - SILENCE_MS), '+inf') > 0
  end

  function Workers.is_known(worker)
    return call('ZSCORE', HEARTBEATS, worker) ~= false
  end

  -- Ends a lease whose holder is lost.
  function Workers.take_over(actor, died)
    Saving.note_crash(Run.of(actor))
    local unconfirmed = actor.hold_state == 'sent' and Ledger.abandon(actor)
    if unconfirmed then
      Events.emit(actor, 'model_retry', { reason = 'its worker was lost' },
        { unconfirmed_usd = usd(unconfirmed) })
    end
    actor.deaths = actor.deaths + (died and 1 or 0)
    Workers.revoke(actor)
    if actor.deaths >= DEATHS_TO_FAIL then
      Life.stop(actor, 'failed', 'its workers keep dying, also when it runs alone')
    else
      Actor.wake(actor)
    end
  end

  function Workers.remove(worker, died)
    if call('ZREM', HEARTBEATS, worker) == 0 then return end
    call('HDEL', HEARTBEATS .. ':info', worker)
    Saving.release_claims(worker)
    for _, actor in ipairs(Ready.remove_worker(worker)) do
      if actor.worker == worker then Damage.try(actor.run, Workers.take_over, actor, died) end
    end
  end

  function Workers.remove_all()
    for _, worker in ipairs(call('ZRANGE', HEARTBEATS, 0, -1)) do
      Workers.remove(worker)
      call('DEL', worker_key(worker, 'revoked'))
    end
  end

  -- If nobody has ticked for a while, Redis itself may have been away, and all get time to return.
  -- Gives the milliseconds of that time that are left.
  function Workers.grace_ms()
    local pulse = call('HMGET', PULSE, 'last', 'since')
    local is_unbroken = NOW - (tonumber(pulse[1] or 0) or 0) < GRACE_MS
    local since = is_unbroken and tonumber(pulse[2] or NOW) or NOW
    call('HSET', PULSE, 'last', digits(NOW), 'since', digits(since))
    return math.max(since + GRACE_MS - NOW, 0)
  end

  function Workers.remove_silent()
    if Workers.grace_ms() > 0 then return end
    for _, worker in ipairs(call('ZRANGEBYSCORE', HEARTBEATS, 0, digits(NOW - SILENCE_MS))) do
      Workers.remove(worker, true)
    end
  end

  function Workers.is_suspect(actor)
    return actor.deaths >= DEATHS_TO_SUSPECT
  end

  -- An actor suspected of killing its workers runs alone, on the live worker whose name is first.
  function Workers.must_try_suspect()
    if call('XLEN', Ready.SUSPECTS) == 0 then return false end
    for _, worker in ipairs(call('ZRANGEBYSCORE', HEARTBEATS, digits(NOW - GRACE_MS), '+inf')) do
      if worker < CLIENT then return false end
    end
    return true
  end
end
