-- Message batches. A call that joins one keeps its hold, and its actor waits, with no worker.
-- A batch is 'gathering' calls, 'sealed', 'attempted' (its create may have arrived), then 'sent'.
-- agentd:batches holds the time of each one's next step, which any worker may claim.

do
  local DUE = 'agentd:batches'
  local MOST_CALLS, MOST_BYTES = 10000, 100000000
  -- A batch is sealed when no call has joined for a while, which is shorter if the run is idle.
  local IDLE_MS, QUIET_MS, LONGEST_GATHERING_MS = 200, 2000, 30000
  local CLAIM_MS, CLAIM_CHECK_MS, PAUSED_CHECK_MS = 10000, 2000, 10000
  local LOOK_AGAIN_MS = 25 * 3600000 -- by then any batch has ended
  Batches.FIRST_POLL_MS = 1000

  function Batches.get(id)
    return Rows.get('batch', id)
  end

  function Batches.schedule(batch, ms)
    call('ZADD', DUE, digits(NOW + ms), batch.id)
    if ms == 0 then Workers.ring() end
  end

  function Batches.members(batch)
    local waiting = {}
    for _, id in ipairs(call('LRANGE', key(batch, 'members'), 0, -1)) do
      local actor = Actor.get(id)
      if actor and actor.batch == batch.id then waiting[#waiting + 1] = actor end
    end
    return waiting
  end

  function Batches.close(batch)
    local run = Run.get(batch.run)
    if run then
      if run.gathering == batch.id then run.gathering = nil end
      if batch.unwanted then run.unwanted_batches = run.unwanted_batches - 1 end
      call('SREM', key(run, 'batches'), batch.id)
      Run.needs_review(run)
    end
    call('ZREM', DUE, batch.id)
    call('DEL', batch.key, key(batch, 'members'))
    Rows.forget(batch.key)
  end

  local function seal(batch)
    batch.state, Run.get(batch.run).gathering = 'sealed', nil
  end

  local function gathering_batch(run, bytes)
    local batch = run.gathering and Batches.get(run.gathering)
    local has_room = batch and batch.calls < MOST_CALLS and batch.bytes + bytes <= MOST_BYTES
    if has_room then return batch end
    if batch then seal(batch) end
    -- With the time in it, the id is new also after a failover has set the count back.
    run.batches = run.batches + 1
    run.gathering = run.id .. '-' .. digits(run.batches) .. '-' .. digits(NOW)
    batch = Rows.new('batch', run.gathering, { run = run.id, state = 'gathering', opened_at = NOW })
    call('SADD', key(run, 'batches'), batch.id)
    Batches.schedule(batch, IDLE_MS)
    return batch
  end

  function Batches.wait(actor)
    return Actor.block(actor, { waiting_for = 'batch', alarm_ms = LOOK_AGAIN_MS })
  end

  function Batches.join(actor, request, digest)
    local batch = gathering_batch(Run.of(actor), #request)
    batch.calls = call('RPUSH', key(batch, 'members'), actor.id)
    batch.awaited, batch.bytes, batch.joined_at = batch.awaited + 1, batch.bytes + #request, NOW
    actor.batch, actor.hold_state = batch.id, 'batched'
    call('HSET', key(actor, 'batched'), 'request', request, 'digest', digest, 'since', digits(NOW))
  end

  -- The result stays with the actor, beside its hold, until a turn stores it.
  function Batches.deliver(batch, actor, result)
    batch.awaited, actor.batch = batch.awaited - 1, nil
    call('HDEL', key(actor, 'batched'), 'request')
    call('HSET', key(actor, 'batched'), 'result', result)
    if actor.state == 'blocked' then Actor.wake(actor) end
  end

  -- The actor no longer awaits its call. Gives whether that may be billed all the same.
  function Batches.leave(actor)
    local batch = actor.batch and Batches.get(actor.batch)
    actor.batch = nil
    if not batch then return true end
    local may_be_sent = batch.state ~= 'gathering'
    batch.awaited = batch.awaited - 1
    if batch.awaited == 0 and may_be_sent then
      local run = Run.of(actor)
      batch.unwanted, run.unwanted_batches = 'yes', run.unwanted_batches + 1
      Batches.schedule(batch, 0)
    elseif batch.awaited == 0 then
      Batches.close(batch)
    end
    return may_be_sent
  end

  -- A run ends only once the batches that it no longer wants are cancelled, if a worker can do so.
  function Batches.delay_end(run)
    return run.unwanted_batches > 0 and Workers.any_alive()
  end

  function Batches.retry_now(run)
    for _, id in ipairs(call('SMEMBERS', key(run, 'batches'))) do
      local batch = Batches.get(id)
      if batch then
        batch.polls, batch.failing_since = 0, 0
        Batches.schedule(batch, 0)
      end
    end
  end

  -- Puts the run's batches back on the schedule, if that has lost them.
  function Batches.restore(run)
    for _, id in ipairs(call('SMEMBERS', key(run, 'batches'))) do
      call('ZADD', DUE, 'NX', digits(NOW), id)
    end
  end

  local function has_gathered(batch, run)
    local is_idle = run.leased + run.offered + run.backlog == 0
    return NOW - batch.joined_at >= (is_idle and IDLE_MS or QUIET_MS)
      or NOW - batch.opened_at >= LONGEST_GATHERING_MS
  end

  -- The milliseconds until the batch's next step can be taken, unless that is now.
  local function delay_of(batch)
    if batch.claimed_until > NOW and Workers.is_known(batch.worker) then return CLAIM_CHECK_MS end
    if batch.unwanted or batch.state == 'attempted' or batch.state == 'sent' then return nil end
    local run = Run.get(batch.run)
    if not Run.is_active(run) then return PAUSED_CHECK_MS end
    if batch.state == 'gathering' and not has_gathered(batch, run) then return IDLE_MS end
  end

  -- Renews this worker's claims on the batches that it has in hand, and gives its new claims.
  function Batches.claim(in_hand)
    for _, id in ipairs(in_hand) do
      local batch = Batches.get(id)
      if batch and batch.worker == CLIENT then batch.claimed_until = NOW + CLAIM_MS end
    end
    local claimed = {}
    for _, id in ipairs(call('ZRANGEBYSCORE', DUE, 0, digits(NOW), 'LIMIT', 0, 100)) do
      call('ZREM', DUE, id)
      local batch = Batches.get(id)
      local delay_ms = batch and delay_of(batch)
      if batch then Batches.schedule(batch, delay_ms or CLAIM_CHECK_MS) end
      if batch and not delay_ms then
        if batch.state == 'gathering' then seal(batch) end
        if batch.state == 'attempted' and batch.doubted_at == 0 then batch.doubted_at = NOW end
        batch.worker, batch.claim = CLIENT, CLIENT .. ':' .. BATCH
        batch.claimed_until = NOW + CLAIM_MS
        claimed[#claimed + 1] = { id = id, claim = batch.claim, state = batch.state,
          api_id = batch.api_id, is_unwanted = batch.unwanted ~= nil, size = batch.size,
          attempted_at = batch.attempted_at / 1000,
          doubted_for = batch.doubted_at > 0 and (NOW - batch.doubted_at) / 1000 or 0 }
      end
    end
    return claimed[1] and claimed
  end

  -- The batch that a transition names, if its claim is the last one made.
  function Batches.claimed(args)
    local batch = Batches.get(args.batch)
    if not batch or batch.claim ~= args.claim then refuse('fenced') end
    return batch
  end

  function Batches.release(batch, next_step_ms)
    batch.worker, batch.claim, batch.claimed_until = nil, nil, 0
    Batches.schedule(batch, next_step_ms)
  end
end
