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

  -- Fires what is due. Gives the milliseconds until the next, if there is one.
  function Timers.fire()
    for _, id in ipairs(call('ZRANGEBYSCORE', RUNS, 0, digits(NOW), 'LIMIT', 0, 100)) do
      local run = Run.get(id)
      local timers, now = key(run, 'timers'), digits(run_clock(run))
      for _, timer in ipairs(call('ZRANGEBYSCORE', timers, 0, now, 'LIMIT', 0, MOST_AT_ONCE)) do
        call('ZREM', timers, timer)
        local kind, actor = string.match(timer, '(%a+) (.+)')
        fire(kind, Actor.get(actor))
      end
      Timers.schedule(run)
    end
    local first = call('ZRANGE', RUNS, 0, 0, 'WITHSCORES')
    return first[1] and math.max(first[2] - NOW, 0)
  end
end
