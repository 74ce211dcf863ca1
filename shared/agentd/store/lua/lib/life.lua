-- How actors begin and end. Each ends exactly once, and its customer gets exactly one result.

do
  -- `child` is {id, name, kind, capabilities, behavior, settings, task, context, workflow,
  -- isolation, limit, timeout_ms, first_call, item, item_count, history}. The root has no `parent`.
  function Life.begin(run, parent, customer, child)
    run.actors, run.live = run.actors + 1, run.live + 1
    local actor = Rows.new('actor', child.id, { run = run.id, name = child.name, kind = child.kind,
      parent = parent and parent.id, customer = customer, ordinal = run.actors,
      account = parent and parent.account })
    if child.limit then
      actor.limit, actor.above, actor.account = child.limit, actor.account, actor.id
    end
    Merging.assign_copy(actor, parent, child.isolation)
    call('RPUSH', key(run, 'actors'), actor.id)
    call('HSET', key(actor, 'capabilities'), unpack(to_list(child.capabilities)))
    call('SET', key(actor, 'settings'), child.settings)
    Actor.set_behavior(actor, child.behavior)
    if child.workflow then Actor.append(actor, child.workflow) end
    if child.history then
      actor.start = child.history.start
      for _, record in ipairs(child.history.records) do
        Actor.append(actor, record)
      end
    end
    Timers.give_timeout(actor, parent, child.timeout_ms)
    if parent then
      parent.created = call('RPUSH', key(parent, 'children'), actor.id)
    else
      Events.emit(actor, 'run_start', { name = child.name, format = run.format })
    end
    if customer ~= HUMAN then
      local waiter = Actor.get(customer)
      waiter.expected = waiter.expected + 1
      call('SADD', key(waiter, 'expected'), actor.id)
    end
    Events.emit(actor, 'actor_create', { parent_id = actor.parent or null, child_id = actor.id,
      name = actor.name, kind = actor.kind, customer = customer,
      item = child.item and Events.summary(child.item), item_count = child.item_count,
      behavior = Events.summary(child.behavior.prompt) },
      { capabilities = object({}, child.capabilities) })
    Reuse.match(actor, parent, child)
    if child.first_call and not actor.reusing then
      call('SET', key(actor, 'first_call'), child.first_call)
    end
    Mail.send(parent or actor, { kind = 'task', from = actor.parent or HUMAN, to = actor.id,
      customer = customer, context = child.context }, plain(child.task))
    Actor.wake(actor)
  end

  function Life.check_room(run, children, most_actors)
    if run.actors + #children > most_actors then refuse('too_many_actors') end
    for _, child in ipairs(children) do
      if Actor.get(child.id) then refuse('id_taken') end
    end
  end

  local function report(actor, reason, result, unconfirmed)
    local run = Run.of(actor)
    call('DEL', key(actor, 'answers'), key(actor, 'said'),
      key(actor, 'call'), key(actor, 'first_call'))
    if actor.merge then Merging.leave(actor) end
    if actor.created == 0 then Timers.clear(actor, 'deadline') end
    -- A workflow or a program keeps what it had not read yet, for the run that repeats it.
    local keeps_mail = actor.kind == 'workflow' or actor.kind == 'program'
    while keeps_mail and actor.unread_mail + actor.unread_results > 0 do
      Turn.open(actor)
    end
    Mail.drop_all(actor)
    run.live, actor.reason = run.live - 1, reason
    Mail.send(actor, { kind = 'result', from = actor.id, to = actor.customer,
      customer = actor.customer, status = actor.state, reason = reason }, result)
    Events.emit(actor, 'actor_complete',
      { status = actor.state, reason = reason or null,
        result_summary = Events.summary(result.text) },
      { unconfirmed_usd = unconfirmed > 0 and usd(unconfirmed) or nil })
    if actor.customer == HUMAN then Run.collect(run, actor, result) end
  end

  function Life.complete(actor, result)
    if Merging.delays_completion(actor, result) then return end
    Actor.move(actor, 'completed')
    report(actor, nil, result, 0)
  end

  -- Fails or cancels `top`, and cancels its descendants, also through those that have finished.
  function Life.stop(top, status, reason)
    local subtree, stopped = { top }, {}
    for _, actor in ipairs(subtree) do
      if not Actor.has_ended(actor) and not Merging.defers_stop(actor, top, status, reason) then
        if actor.lease then Workers.revoke(actor) end
        Actor.move(actor, actor == top and status or 'cancelled')
        stopped[#stopped + 1] = actor
      end
      local children = actor.created > 0 and call('LRANGE', key(actor, 'children'), 0, -1)
      for _, id in ipairs(children or {}) do
        subtree[#subtree + 1] = Actor.get(id)
      end
    end
    -- All have ended before any reports, so no result wakes an actor that is about to be stopped.
    for i = #stopped, 1, -1 do
      local actor = stopped[i]
      local is_taken_along = actor ~= top and status == 'failed'
      local why = is_taken_along and top.id .. ' failed: ' .. reason or reason
      local last_text = plain(call('GET', key(actor, 'said')) or '')
      report(actor, why, last_text, Ledger.abandon(actor))
    end
  end
end
