-- Decisions about tool calls. One with `always` covers that tool for the rest of the run.

do
  local function standing(run)
    return cjson.decode(run.always_approved or '{}')
  end

  -- `decision` is {approved, reason, by, always}. Gives the record that the actor reads it from.
  function Approvals.record(actor, tool, call_id, decision)
    local record = quote({ type = 'decided', call_id = call_id, approved = decision.approved,
      reason = decision.reason, by = decision.by })
    Actor.append(actor, record)
    Events.emit(actor, 'tool_decision', { tool = tool, call_id = call_id,
      approved = decision.approved, always = decision.always, by = decision.by,
      reason = decision.reason })
    return record
  end

  -- Answers the call that the actor waits about.
  function Approvals.answer(actor, decision)
    Approvals.record(actor, actor.detail, actor.asks_about, decision)
    actor.asks_about = nil
    Events.emit(actor, 'actor_wait',
      { waiting_for = 'worker', detail = decision.approved and 'approved' or 'denied' })
    Actor.wake(actor)
  end

  -- The decision that covers every call of that tool, if there is one.
  function Approvals.for_every_call(run, tool)
    return standing(run)[tool]
  end

  -- It also answers the calls of that tool that wait now.
  function Approvals.cover_every_call(run, tool, decision)
    local decisions = standing(run)
    decisions[tool] = decision
    run.always_approved = quote(decisions)
    for _, id in ipairs(call('ZRANGE', key(run, 'stuck'), 0, -1)) do
      local actor = Actor.get(id)
      if actor.waiting_for == 'approval' and actor.detail == tool then
        Approvals.answer(actor, decision)
      end
    end
  end
end
