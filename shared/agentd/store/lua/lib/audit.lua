-- A lost key raises no error if nothing touches it again, and its run would wait for ever.
-- So workers look over each running run that has gone quiet, a page of its actors at a time.
-- What a shared key has lost is put back. A fault in the run's own keys fails it.

do
  local AUDITS, QUIET_MS, PAGE, NEXT_PAGE_MS, RUNS_AT_ONCE = 'agentd:audits', 5000, 100, 100, 10

  local function schedule(run, ms)
    call('ZADD', AUDITS, digits(NOW + ms), run.id)
  end

  -- Keeps the run on the list for as long as it is running.
  function Audit.follow(run)
    local is_running = run.status == 'running' and 'yes' or nil
    if run.audited == is_running then return end
    if is_running then schedule(run, QUIET_MS) else call('ZREM', AUDITS, run.id) end
    run.audited = is_running
  end

  -- The row, or else what is wrong with it.
  local function read(kind, id)
    local ok, row = pcall(Rows.get, kind, id)
    if ok and row then return row end
    return nil, Keys.fault('agentd:' .. kind .. ':' .. id)
  end

  -- The live actors among those from `first` to `last`, or else the first fault.
  local function inspect(run, first, last)
    local fault, live = Keys.fault_of_run(run), {}
    if fault then return nil, fault end
    for _, id in ipairs(call('LRANGE', key(run, 'actors'), first, last)) do
      local actor, unreadable = read('actor', id)
      if not actor then return nil, unreadable end
      if not Actor.has_ended(actor) then
        fault = Keys.fault_of_actor(actor, run)
        if fault then return nil, fault end
        live[#live + 1] = actor
      end
    end
    return live
  end

  function Audit.first_fault(run_id)
    local run, fault = read('run', run_id)
    return fault or select(2, inspect(run, 0, -1))
  end

  local function restore(actor)
    if actor.state == 'ready' and actor.entry and not Ready.is_waiting(actor) then
      Actor.wake(actor)
    elseif actor.lease and not Workers.is_known(actor.worker) then
      Workers.take_over(actor)
    end
  end

  -- Gives the milliseconds until the next look. A pass begins again if the run moves meanwhile.
  local function audit(run)
    if NOW < run.active_at + QUIET_MS then return run.active_at + QUIET_MS - NOW end
    if run.audit_seq ~= run.seq or run.audit_next == 0 then
      run.audit_seq, run.audit_next, run.audit_moving = run.seq, 0, 0
    end
    local live, fault = inspect(run, run.audit_next, run.audit_next + PAGE - 1)
    if fault then return Damage.fail_run(run.id, fault) end
    for _, actor in ipairs(live) do
      restore(actor)
      if Actor.can_move(actor) then run.audit_moving = run.audit_moving + 1 end
    end
    run.audit_next = run.audit_next + PAGE
    if run.audit_next < run.actors then return NEXT_PAGE_MS end
    run.audit_next = 0
    if run.audit_seq == run.seq and run.audit_moving == 0 and run.moving ~= 0 then
      return Damage.fail_run(run.id, Keys.fault(run.key)) -- its counts hide that nothing moves
    end
    Timers.schedule(run)
    Saving.restore(run)
    Batches.restore(run)
    Run.needs_review(run)
    return QUIET_MS
  end

  local function audit_if_running(id)
    call('ZREM', AUDITS, id)
    local run = assert(Run.get(id))
    if Run.has_ended(run) or run.status == 'paused' then return end
    local next_ms = audit(run) or QUIET_MS
    if run.status == 'running' then schedule(run, next_ms) end
  end

  function Audit.run_due()
    for _, id in ipairs(call('ZRANGEBYSCORE', AUDITS, 0, digits(NOW), 'LIMIT', 0, RUNS_AT_ONCE)) do
      Damage.guard(id, audit_if_running, id)
    end
  end
end
