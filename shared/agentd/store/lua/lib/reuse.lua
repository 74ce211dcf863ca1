-- A run that reuses an earlier one gives each actor a counterpart there, whose replies it copies.
-- The hash run:RUN:recording has these fields, in which actors go by their earlier ids:
--   run, root               the earlier run and its root
--   child PARENT DIGEST N   the Nth child of PARENT that was asked what DIGEST stands for
--   taken PARENT DIGEST     how many of those have a counterpart
--   reply ACTOR N           its replies, from 0
--   none ACTOR              why none of its replies can be used
--   id ENDING               the id that ends so, in either run, and its counterpart's

do
  local ENDING = 8 -- the random characters at the end of an id

  local function recording(actor)
    return key(Run.of(actor), 'recording')
  end

  local function with_earlier_ids(actor, text)
    return (string.gsub(text, '%-(' .. string.rep('%w', ENDING) .. ')', function(ending)
      local pair = call('HGET', recording(actor), 'id ' .. ending)
      return pair and '-' .. string.sub(pair, -ENDING)
    end))
  end

  -- A workflow's context holds the results before it, which its steps may not depend on.
  local function what_it_is_asked(child)
    if child.kind == 'workflow' then return { child.name, Events.summary(child.item or '') } end
    return { child.name, child.task, child.context or '' }
  end

  local function find_counterpart(actor, parent, child)
    if not parent then return call('HGET', recording(actor), 'root') end
    if not parent.counterpart then return nil end
    local asked = with_earlier_ids(actor, table.concat(what_it_is_asked(child), '\0'))
    local place = parent.counterpart .. ' ' .. redis.sha1hex(asked)
    local number = call('HINCRBY', recording(actor), 'taken ' .. place, 1)
    return call('HGET', recording(actor), 'child ' .. place .. ' ' .. digits(number))
  end

  function Reuse.stop(actor, reason)
    actor.reusing = nil
    Events.emit(actor, 'reuse_end', { reason = reason })
  end

  -- Gives a new actor its counterpart, by its parent's and by what it is asked.
  function Reuse.match(actor, parent, child)
    local run = Run.of(actor)
    if not parent and call('PERSIST', recording(actor)) == 1 then
      run.reuses = call('HGET', recording(actor), 'run')
      Events.emit(actor, 'reuse_start', { earlier_run_id = run.reuses })
    end
    if not run.reuses or actor.kind == 'shell' then return end
    local other = find_counterpart(actor, parent, child)
    if other then
      actor.counterpart, actor.reusing = other, actor.kind == 'agent' and 'yes' or nil
      call('HSET', recording(actor),
        'id ' .. string.sub(actor.id, -ENDING), actor.id .. ' ' .. other,
        'id ' .. string.sub(other, -ENDING), other .. ' ' .. actor.id)
    elseif actor.kind == 'agent' then
      Reuse.stop(actor, 'new')
    end
  end

  -- If there is none, the actor is on its own from here on.
  function Reuse.next_reply(actor)
    local reply, why_none = unpack(call('HMGET', recording(actor),
      'reply ' .. actor.counterpart .. ' ' .. digits(actor.reused), 'none ' .. actor.counterpart))
    if not reply then Reuse.stop(actor, why_none or 'ended') end
    return reply
  end
end
