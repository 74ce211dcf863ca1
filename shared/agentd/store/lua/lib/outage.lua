-- A call that is lost on the way may still be billed. So after a connection fault, one small call
-- of the run, the probe, tests the way. The others wait, holding nothing, until its reply ends.

do
  -- Waiters look again this often, in case the prober has come to wait for something else.
  local LOOK_AGAIN_MS = 60000
  local ABOUT_TO_CALL = { retry = true, rate_limit = true, money = true, cache = true }

  local function has_prober(run)
    local prober = run.prober and Actor.get(run.prober)
    return prober and (prober.state == 'ready' or prober.state == 'running'
      or ABOUT_TO_CALL[prober.waiting_for])
  end

  local function next_waiter(run)
    while true do
      local id = call('ZPOPMIN', key(run, 'outage'))[1]
      local waiter = id and Actor.get(id)
      if not waiter or waiter.waiting_for == 'retry' then return waiter end
    end
  end

  function Outage.begin(run)
    if run.outage_since == 0 then run.outage_since = NOW end
  end

  function Outage.is_prober(actor)
    return Run.of(actor).prober == actor.id
  end

  -- Gives how long the actor has to wait, if it has. The first to ask becomes the prober.
  function Outage.wait_ms(actor)
    local run = Run.of(actor)
    if run.outage_since == 0 or run.prober == actor.id then return nil end
    if not has_prober(run) then
      run.prober = actor.id
      call('ZREM', key(run, 'outage'), actor.id)
      return nil
    end
    call('ZADD', key(run, 'outage'), 'NX', digits(NOW), actor.id)
    return LOOK_AGAIN_MS
  end

  -- The next waiter probes after the delay, so one request that always fails holds up no other.
  function Outage.pass_on(actor, delay_ms)
    local run = Run.of(actor)
    local waiter = run.prober == actor.id and next_waiter(run)
    if not waiter then return end
    run.prober = waiter.id
    Timers.set(waiter, 'alarm', delay_ms)
  end

  function Outage.finish(run)
    run.outage_since, run.failed_probes, run.prober = 0, 0, nil
    for waiter in next_waiter, run do Actor.wake(waiter) end
  end

  -- The waiters would only meet the same fault, so they wait for a person too.
  function Outage.give_up(run, reason)
    run.failed_probes, run.prober = 0, nil
    for waiter in next_waiter, run do
      Actor.block(waiter, { waiting_for = 'api', detail = reason })
    end
  end
end
