-- When a call of the model may be sent, and when one that has failed is tried again.

do
  local FIRST_DELAY_MS, LONGEST_DELAY_MS = 500, 60000

  local function backoff_key(model)
    return 'agentd:backoff:' .. model
  end

  local function wait_for_probe(actor, alarm_ms)
    Ledger.abandon(actor)
    return Actor.block(actor, { waiting_for = 'retry', alarm_ms = alarm_ms,
      detail = 'once another call has tested the connection' })
  end

  -- A call goes ahead once the connection, the rate limit, the cache and the ledger allow it.
  function ModelCall.hold(actor, request)
    local joined = Turn.take_urgent(actor)
    if joined then return joined end
    local worst_case = request.worst_case
    local outage_ms = not worst_case.batched and Outage.wait_ms(actor)
    if outage_ms then return wait_for_probe(actor, outage_ms) end
    local prefix, backoff_ms = request.prefix, call('PTTL', backoff_key(request.model))
    if backoff_ms > 0 then
      actor.throttled_on = request.model
      return Actor.block(actor, { waiting_for = 'rate_limit',
        alarm_ms = backoff_ms + request.jitter * math.min(backoff_ms / 2 + 100, 5000) })
    end
    if prefix and Cache.makes_wait(actor, prefix) then
      return Actor.block(actor, { waiting_for = 'cache', alarm_ms = Cache.PATIENCE_MS })
    end
    local few = math.min(worst_case.max_tokens, ReplyLengths.FEWEST)
    if Outage.is_prober(actor)
      and Ledger.can_risk_a_cut_off(actor, few, worst_case.input, worst_case.rate) then
      worst_case.max_tokens = few
    end
    local verdict = Ledger.hold(actor, worst_case)
    if verdict == 'count' then return { count = 'required' } end
    if verdict == 'refine' then return { count = 'advised' } end
    if verdict ~= 'held' then return { released = true } end
    if worst_case.batched then return { max_tokens = actor.hold_tokens } end -- for join_batch
    if actor.resumed then Events.emit(actor, 'actor_wait', { waiting_for = 'model' }) end
    actor.hold_state, actor.resumed = 'sent', nil
    Replicas.require_acknowledgement()
    Timers.start_timeouts(actor)
    return { max_tokens = actor.hold_tokens, size = actor.hold_size,
      leads = prefix and Cache.lead(actor, prefix) }
  end

  -- Counts a passing fault. Gives the delay before the next try and the end of the patience, or
  -- nothing if that has run out. `retry` is {patience_ms, jitter, after_ms, is_connection_fault}.
  function ModelCall.plan_retry(actor, retry)
    local run, failures = Run.of(actor), actor.failures
    if actor.failing_since == 0 then actor.failing_since = NOW end
    if retry.is_connection_fault then Outage.begin(run) end
    local since = actor.failing_since
    if Outage.is_prober(actor) then
      run.failed_probes = run.failed_probes + 1
      failures, since = run.failed_probes + 1, run.outage_since
    end
    local deadline = math.max(since, run.patient_since) + retry.patience_ms
    if NOW + (retry.after_ms or 0) >= deadline then return nil end
    local backoff_ms = math.min(FIRST_DELAY_MS * 2 ^ (failures - 1), LONGEST_DELAY_MS)
    local delay_ms = retry.after_ms or math.ceil(backoff_ms * (1 + retry.jitter) / 2)
    return math.min(delay_ms, deadline - NOW), deadline
  end

  -- Holds back every worker's calls to the model.
  function ModelCall.throttle(actor, model, delay_ms, reason)
    actor.throttled_on = model
    if call('PTTL', backoff_key(model)) < delay_ms then
      call('SET', backoff_key(model), reason, 'PX', digits(delay_ms))
    end
  end

  -- Ends every delay that a fault of the API has caused in this run, and renews the patience.
  function ModelCall.retry_now(run)
    run.patient_since, run.failed_probes = NOW, 0
    for _, timer in ipairs(call('ZRANGE', key(run, 'timers'), 0, -1)) do
      local id = string.match(timer, '^alarm (.+)')
      local actor = id and Actor.get(id)
      if actor and (actor.waiting_for == 'retry' or actor.waiting_for == 'rate_limit') then
        if actor.throttled_on then call('DEL', backoff_key(actor.throttled_on)) end
        actor.throttled_on = nil
        Actor.wake(actor)
      end
    end
  end
end
