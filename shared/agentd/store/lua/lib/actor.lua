-- An actor's state: ready, running, sleeping, blocked, or ended with a status.
-- Only this file moves it between them, so the run's counts and sets cannot drift.

do
  local ENDED = { completed = true, failed = true, cancelled = true }
  -- What only a person can end. With nothing else moving, these pause the run.
  local NEEDS_A_PERSON =
    { cost_limit = true, api = true, mcp = true, answer = true, approval = true, program = true }

  function Actor.get(id)
    return Rows.get('actor', id)
  end

  function Actor.has_ended(actor)
    return ENDED[actor.state]
  end

  -- A call that queues for money counts: there is always a hold out that will settle.
  function Actor.can_move(actor)
    return actor.state == 'ready' or actor.state == 'running' or actor.alarm or actor.queued_at
  end

  local function leave_state(actor, run)
    if Actor.can_move(actor) then run.moving = run.moving - 1 end
    if actor.entry then Ready.remove(actor) end
    if actor.lease then
      run.leased, actor.lease, actor.worker = run.leased - 1, nil, nil
    end
    if actor.alarm then Timers.clear(actor, 'alarm') end
    if actor.queued_at then Ledger.leave_queue(actor) end
    if actor.listed then call('ZREM', key(run, actor.listed), actor.id) end
    actor.alarm, actor.listed = nil, nil
  end

  -- `why` is for a sleeping or blocked actor: {waiting_for, detail, alarm_ms, queue, raw}.
  function Actor.move(actor, state, why)
    local run = Run.of(actor)
    leave_state(actor, run)
    actor.state, actor.waiting_for = state, why and why.waiting_for
    if why then
      if why.alarm_ms then
        actor.alarm = 'yes'
        Timers.set(actor, 'alarm', why.alarm_ms)
      elseif why.queue then
        Ledger.join_queue(actor, why.queue)
      elseif NEEDS_A_PERSON[why.waiting_for] then
        actor.listed, actor.detail = 'stuck', why.detail
      elseif actor.expected == 0 then
        actor.listed = 'idle'
      end
      if actor.listed then call('ZADD', key(run, actor.listed), digits(actor.ordinal), actor.id) end
      Events.emit(actor, 'actor_wait',
        { waiting_for = why.waiting_for, detail = why.detail }, why.raw)
    end
    if Actor.can_move(actor) then run.moving = run.moving + 1 end
    Run.needs_review(run)
  end

  -- Ready to running: its entry stays pending, and its token is one that no other lease has had.
  function Actor.lease(actor)
    local run = Run.of(actor)
    actor.state, actor.worker, actor.lease = 'running', CLIENT, CLIENT .. ':' .. BATCH
    run.offered, run.leased = run.offered - 1, run.leased + 1
    Run.needs_review(run)
  end

  function Actor.wake(actor)
    if actor.kind == 'program' then return Program.review(actor) end
    Actor.move(actor, 'ready')
    Ready.push(actor)
  end

  -- Ends the lease in the middle of a turn. Nothing waits inside a worker.
  function Actor.block(actor, why)
    Actor.move(actor, 'blocked', why)
    return { released = true }
  end

  function Actor.append(actor, record)
    local length = call('RPUSH', key(actor, 'history'), record)
    actor.length = actor.length + 1
    assert(length == actor.length, 'a history has lost records')
  end

  function Actor.set_behavior(actor, behavior)
    call('HSET', key(actor, 'behavior'), 'prompt', behavior.prompt, 'tools', behavior.tools,
      'context', behavior.context.text, 'context_format', behavior.context.format)
  end

  -- The live actor of this run that `id` names, for a message or a result to go to.
  function Actor.addressee(id, run_id)
    local actor = Actor.get(id)
    if not actor or (run_id and actor.run ~= run_id) then refuse('unknown_actor', id) end
    if Actor.has_ended(actor) then refuse('finished_actor', id) end
    if actor.kind ~= 'agent' then refuse('not_an_agent', id) end
    return actor
  end
end
