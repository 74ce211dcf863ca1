-- A run counts the actors that can move. The transition that takes the count to zero drains,
-- pauses or completes it.

do
  local to_review = {}

  function Run.get(id)
    return Rows.get('run', id)
  end

  function Run.of(actor)
    return Run.get(actor.run)
  end

  function Run.needs_review(run)
    to_review[run] = true
  end

  function Run.is_active(run)
    return run.status == 'running' and not run.halted
  end

  function Run.has_ended(run)
    return run.status == 'completed' or run.status == 'failed' or run.status == 'cancelled'
  end

  function Run.unfinished(id)
    local run = Run.get(id) or refuse('unknown_run', id)
    if run.live == 0 then refuse('finished_run', id) end
    return run
  end

  -- Keeps a result for `human`. The run's status is its root's, or the first failed handoff's.
  function Run.collect(run, actor, result)
    if actor.id == run.root then
      call('SET', key(run, 'result'), literal(result))
    else
      call('RPUSH', key(run, 'handoffs'), object(
        { actor_id = actor.id, status = actor.state, reason = actor.reason or null },
        { result = literal(result) }))
    end
    if actor.state ~= 'completed' and (actor.id == run.root or not run.ending) then
      run.ending = actor.state
      run.reason = (actor.id == run.root and '' or actor.id .. ': ') .. actor.reason
    end
  end

  local function emit_stop(run, kind, reason, raw)
    local root = Actor.get(run.root)
    raw.cost_usd, raw.unconfirmed_usd = usd(root.spent), usd(root.unconfirmed)
    raw.handoffs = array(call('LRANGE', key(run, 'handoffs'), 0, -1))
    raw.changed_files = call('GET', key(run, 'changed_files')) or '[]'
    raw.reused_calls = run.reused_calls > 0 and digits(run.reused_calls) or nil
    raw.failed_items, raw.projected_usd = digits(run.failed_items), run.projected_usd
    raw.result = call('GET', key(run, 'result')) or 'null'
    Events.emit(root, kind, { status = run.status, reason = reason or null, actors = run.actors,
      model_calls = run.model_calls, branch = run.branch }, raw)
    run.stopped_at = run.seq
    Audit.follow(run)
    Timers.schedule(run)
  end

  function Run.pause(run, reason, since)
    run.status, run.paused_at = 'paused', since or NOW
    emit_stop(run, 'run_pause', reason, {})
  end

  function Run.resume(run)
    if run.status == 'paused' then run.paused_ms = run.paused_ms + NOW - run.paused_at end
    run.status, run.halted, run.stopped_at = 'running', nil, 0
    local root = Actor.get(run.root)
    Events.emit(root, 'run_resume', {}, { cost_limit = usd(root.limit) })
    Timers.schedule(run)
    Workers.ring()
    Run.needs_review(run)
  end

  -- After a person's act: goes on by itself if it had paused for want of one.
  function Run.resume_if_paused(run)
    if run.status == 'paused' and not run.halted and run.live > 0 then Run.resume(run) end
  end

  local function drain(run)
    local idle = call('ZRANGE', key(run, 'idle'), 0, -1)
    local found = false
    for _, id in ipairs(idle) do
      local actor = Actor.get(id)
      if actor.listed == 'idle' and actor.expected == 0 then
        found = true
        if actor.drained then
          Life.stop(actor, 'failed', 'stalled')
        else
          Mail.notice(actor, 'drained', 'Nothing else in this run can move, so no message will'
            .. ' come. Give your answer now. If you wait again, you fail.')
          actor.drained = 'yes'
        end
      end
    end
    -- A customer is always older than its supplier, so some sleeper has no result to come.
    assert(found, 'nothing moves and nobody is idle')
  end

  local function review(run)
    assert(run.status, 'a run has no status')
    Audit.follow(run)
    Ready.refill(run)
    if Run.has_ended(run) then
      return
    elseif run.live == 0 then
      if Saving.delays_stop(run) or Batches.delay_end(run) then return end
      run.status = run.ending or 'completed'
      emit_stop(run, 'run_complete', run.reason, {})
    elseif run.status == 'running' and run.halted then
      if run.leased == 0 and not Saving.delays_stop(run) then Run.pause(run, 'interrupted') end
    elseif run.status == 'running' and run.moving == 0 then
      local first = call('ZRANGE', key(run, 'stuck'), 0, 0)[1]
      if not first then
        drain(run)
        return
      end
      if Saving.delays_stop(run) then return end
      local stuck = Actor.get(first)
      local has_cause = stuck.waiting_for == 'api' or stuck.waiting_for == 'mcp'
      Run.pause(run, stuck.waiting_for .. (has_cause and ': ' .. stuck.detail or ''))
    end
  end

  -- Follows every transition.
  function Run.review_all()
    while next(to_review) do
      Ledger.serve_queues()
      local run = next(to_review)
      to_review[run] = nil
      review(run)
    end
  end
end
