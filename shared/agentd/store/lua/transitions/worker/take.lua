-- Leases ready actors to this worker, and opens a turn for each that is not in one.
--   args: count, idle (the worker holds no lease), info (as in tick)
--   reply: the leases. One that is `alone` is a suspect: take no other until it is released.
--   events: actor_receive, actor_wait
do
  local function lease(actor)
    if actor.state ~= 'ready' then return nil end
    local run = Run.of(actor)
    if not Run.is_active(run) then
      Actor.wake(actor) -- back to the run's backlog
      return nil
    end
    Actor.lease(actor)
    actor.resumed = actor.in_turn
    local opens = not actor.in_turn and actor.unread_mail + actor.unread_results > 0
    local opened = opens and Turn.open(actor) or nil
    -- A workflow works out each step's first call, which saves the step a round trip.
    local first_call = opens and actor.length == 1 and call('GETDEL', key(actor, 'first_call'))
    local hold = first_call and ModelCall.hold(actor, cjson.decode(first_call))
    if hold and hold.released then return nil end
    local leased = { id = actor.id, token = actor.lease, run = run.id, name = actor.name,
      kind = actor.kind, parent = actor.parent, customer = actor.customer, calls = actor.calls,
      failures = actor.failures, start = actor.start, length = actor.length, opened = opened,
      raised_tokens = actor.raised_tokens, is_reusing = actor.reusing and true,
      hold = hold or nil, alone = actor.stream == Ready.SUSPECTS }
    assert(actor.name and actor.kind and actor.customer, 'an actor has lost fields')
    leased.copy, leased.parent_copy = actor.copy, actor.parent_copy
    if actor.merge then leased.merge, leased.merge_attempts = actor.merge, actor.merge_attempts end
    if actor.kind ~= 'workflow' or actor.copy == actor.id then
      leased.run_began_ms = tonumber(call('ZSCORE', 'agentd:runs', run.id))
      leased.added_hosts = run.added_hosts
      local capabilities = call('HGETALL', key(actor, 'capabilities'))
      leased.settings = call('GET', key(actor, 'settings'))
      assert(leased.settings and capabilities[1], 'an actor has lost its settings')
      leased.capabilities = object({}, to_table(capabilities))
    end
    return leased
  end

  function transitions.take(args)
    Workers.heartbeat(args.info)
    local stream, count, leases = Ready.STREAM, args.count, {}
    if Workers.must_try_suspect() then stream, count = Ready.SUSPECTS, args.idle and 1 or 0 end
    while #leases < count do
      local actors = Ready.read(stream, count - #leases)
      if #actors == 0 then break end
      for _, actor in ipairs(actors) do
        local leased = Damage.guard(actor.run, lease, actor)
        leases[#leases + 1] = leased
      end
    end
    return leases[1] and leases
  end
end
