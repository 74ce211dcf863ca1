-- An unexpected error fails the run that it happened in, and no other. Redis does not roll back,
-- so nothing of that run can be trusted here: it is ended whatever its keys and counts say.

do
  local has_failed = {}

  function Damage.describe(problem)
    return tostring(type(problem) == 'table' and (problem.err or problem.refused) or problem)
  end

  -- The id of the run that a transition's arguments are about, if that can be told.
  function Damage.run_named_by(args)
    if type(args.run) == 'string' then return args.run end
    local id = type(args.actor) == 'string'
      and redis.pcall('HGET', 'agentd:actor:' .. args.actor, 'run')
    return type(id) == 'string' and id or nil
  end

  -- The run's row, with enough in it to end the run.
  local function salvage_run(id)
    local run = Rows.salvage('run', id)
    Keys.discard_mistyped_of_run(run)
    local last = call('XREVRANGE', key(run, 'events'), '+', '-', 'COUNT', 1)[1]
    if last then run.seq = tonumber(string.match(last[1], '%d+')) end
    if run.format == 0 then run.format = FORMAT end
    run.projected_usd = nil
    run.root = call('LINDEX', key(run, 'actors'), 0) or run.root or id
    return run
  end

  -- The run's actors, youngest first. One whose row is lost gets a new one.
  local function salvage_actors(run)
    local ids, actors = call('LRANGE', key(run, 'actors'), 0, -1), {}
    if not ids[1] then ids = Keys.family_of(run.root) end
    for i = #ids, 1, -1 do
      local actor = Rows.salvage('actor', ids[i])
      actor.run = run.id
      Keys.discard_mistyped_of_actor(actor)
      actors[#actors + 1] = actor
    end
    return actors
  end

  -- For an actor that cannot be stopped in the ordinary way.
  local function force_end(actor, status, reason)
    if actor.lease then pcall(Workers.revoke, actor) end
    actor.state, actor.reason, actor.waiting_for = status, reason, nil
    actor.lease, actor.worker, actor.alarm, actor.queued_at = nil, nil, nil, nil
    actor.stream, actor.entry = nil, nil
    actor.unread_mail, actor.unread_results, actor.hold = 0, 0, 0
    Events.emit(actor, 'actor_complete', { status = status, reason = reason, result_summary = '' })
  end

  function Damage.fail_run(id, reason)
    if has_failed[id] then return end
    has_failed[id] = true
    local run = salvage_run(id)
    if Run.has_ended(run) then return end
    run.status, run.halted = 'running', 'yes' -- so that no actor is offered to a worker
    local actors = salvage_actors(run)
    for _, actor in ipairs(actors) do
      local status = actor.id == run.root and 'failed' or 'cancelled'
      Merging.give_up_landing(actor)
      if not Actor.has_ended(actor) then
        local has_stopped = actor.customer and pcall(Life.stop, actor, status, reason)
          and Actor.has_ended(actor)
        if not has_stopped then force_end(actor, status, reason) end
      end
    end
    local has_ended = {}
    for _, actor in ipairs(actors) do
      actor.queued, actor.held, has_ended[actor.id] = 0, 0, true
    end
    Ready.remove_strays(has_ended)
    call('DEL', key(run, 'idle'), key(run, 'stuck'), key(run, 'timers'), key(run, 'backlog'))
    run.live, run.moving, run.leased, run.offered, run.backlog = 0, 0, 0, 0, 0
    run.ending, run.reason, run.actors = 'failed', reason, #actors
    Run.needs_review(run)
    Run.review_all()
  end

  local function fail_with_cause(run_id, problem)
    local is_stored = call('EXISTS', 'agentd:run:' .. run_id, 'agentd:run:' .. run_id .. ':events')
    if is_stored == 0 then return end
    local cause = Audit.first_fault(run_id) or 'internal error: ' .. Damage.describe(problem)
    Damage.fail_run(run_id, cause)
  end

  -- Follows an error. With no run to blame, an audit finds any that has suffered.
  function Damage.contain(run_id, problem)
    pcall(Keys.discard_mistyped_shared)
    if run_id then pcall(fail_with_cause, run_id, problem) end
  end

  local function work_and_review(work, ...)
    local result = work(...)
    Run.review_all()
    return result
  end

  -- Does one run's part of a transition that serves many. Gives nothing if that fails.
  function Damage.try(run_id, work, ...)
    local ok, result = pcall(work, ...)
    if ok then return result end
    Damage.contain(run_id, result)
  end

  -- The same, with the review that follows it, so that an error in that is the right run's too.
  function Damage.guard(run_id, work, ...)
    return Damage.try(run_id, work_and_review, work, ...)
  end
end
