-- Timers run on their run's clock, which stops while the run is paused. Each run keeps its own,
-- and agentd:timers holds the moment at which the first of them is due.
-- An actor has at most two: an 'alarm' that ends its waiting, and the 'deadline' of its timeout.

do
  local RUNS, MOST_AT_ONCE = 'agentd:timers', 500

  local function run_clock(run)
    return (run.status == 'paused' and run.paused_at or NOW) - run.paused_ms
  end

  function Timers.schedule(run)
    local first = call('ZRANGE', key(run, 'timers'), 0, 0, 'WITHSCORES')
    if first[1] and run.status == 'running' then
      call('ZADD', RUNS, digits(first[2] + run.paused_ms), run.id)
    else
      call('ZREM', RUNS, run.id)
    end
  end

  function Timers.set(actor, kind, ms)
    local run = Run.of(actor)
    call('ZADD', key(run, 'timers'), digits(run_clock(run) + ms), kind .. ' ' .. actor.id)
    Timers.schedule(run)
    Workers.ring()
  end

  function Timers.clear(actor, kind)
    call('ZREM', key(Run.of(actor), 'timers'), kind .. ' ' .. actor.id)
  end

  function Timers.is_set(actor, kind)
    return call('ZSCORE', key(Run.of(actor), 'timers'), kind .. ' ' .. actor.id) ~= false
  end

  -- The root's timeout runs from the start. Any other waits for a first call or command, so that
  -- it does not pass in a queue.
  function Timers.give_timeout(actor, parent, ms)
    if parent then
      actor.timeout_ms = ms
      actor.timeout_waits = ms and 'yes' or parent.timeout_waits
    elseif ms then
      Timers.set(actor, 'deadline', ms)
    end
  end

  -- A call or a command begins, which starts the timeouts that wait at and above its actor.
  function Timers.start_timeouts(actor)
    while actor.timeout_waits do
      if actor.timeout_ms > 0 then Timers.set(actor, 'deadline', actor.timeout_ms) end
      actor.timeout_waits, actor.timeout_ms = nil, 0
      actor = Actor.get(actor.parent)
    end
  end

  local function fire(kind, actor)
    if kind == 'deadline' then
      Life.stop(actor, 'failed', 'timeout')
    elseif actor.alarm and actor.in_turn then
      Actor.wake(actor)
    elseif actor.alarm then
      actor.asked = nil
      Mail.notice(actor, 'timeout', 'Your wait has timed out.')
    end
  end

  local function fire_due(run_id)
    call('ZREM', RUNS, run_id)
    local run = Run.get(run_id)
    local timers, now = key(run, 'timers'), digits(run_clock(run))
    for _, timer in ipairs(call('ZRANGEBYSCORE', timers, 0, now, 'LIMIT', 0, MOST_AT_ONCE)) do
      call('ZREM', timers, timer)
      local kind, actor = string.match(timer, '(%a+) (.+)')
      fire(kind, Actor.get(actor))
    end
    Timers.schedule(run)
  end

  -- Fires what is due. Gives the milliseconds until the next, if there is one.
  function Timers.fire()
    for _, id in ipairs(call('ZRANGEBYSCORE', RUNS, 0, digits(NOW), 'LIMIT', 0, 100)) do
      Damage.guard(id, fire_due, id)
    end
    local first = call('ZRANGE', RUNS, 0, 0, 'WITHSCORES')
    return first[1] and math.max(first[2] - NOW, 0)
  end
end
