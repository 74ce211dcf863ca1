-- The rules of a turn that depend on what other actors do meanwhile.

do
  -- Takes the mail, and writes it into the history with the behavior that this turn keeps.
  function Turn.open(actor)
    local stored = call('HMGET', key(actor, 'behavior'),
      'prompt', 'tools', 'context', 'context_format')
    local digest = redis.sha1hex(table.concat(stored, '\0'))
    local is_new = actor.became or digest ~= actor.behavior
    local behavior = is_new and object({ prompt = stored[1] },
      { tools = stored[2], context = literal({ text = stored[3], format = stored[4] }) })
    local record = object(
      { type = 'opened', expected = actor.expected, forget = actor.forget ~= nil,
        changed = is_new and actor.behavior ~= nil },
      { messages = Mail.receive(actor), usd_left = usd(Ledger.left(actor)),
        behavior = behavior or nil })
    Actor.append(actor, record)
    if actor.forget then actor.start = actor.length - 1 end
    actor.in_turn, actor.behavior = 'yes', digest
    actor.became, actor.forget, actor.wakes_on_any = nil, nil, nil
    return record
  end

  -- Urgent messages join the turn before its next call, unless they are for a behavior that has
  -- not begun. The lease ends, so that the next one reads them from the history like any record.
  function Turn.take_urgent(actor)
    if actor.unread_urgent == 0 or actor.became then return nil end
    Actor.append(actor, object({ type = 'joined' }, { messages = Mail.receive_urgent(actor) }))
    Actor.wake(actor)
    return { released = true }
  end

  -- Closing text is an answer if the actor did not wait or become, and awaits no result.
  function Turn.would_answer(actor, wait)
    return not wait and not actor.became and actor.expected + actor.unread_results == 0
  end

  -- Closing text that is no answer would reach nobody. If a person has spoken, it is for them.
  function Turn.reply_to_person(actor, closing)
    if not actor.spoken_to then return end
    Mail.send(actor, { kind = 'message', from = actor.id, to = HUMAN, customer = actor.id,
      is_reply = true }, closing)
  end

  local function sleep(actor, wait)
    local alarm_ms = wait and wait.timeout_ms
    if actor.asked and wait then
      Actor.move(actor, 'blocked', { waiting_for = 'answer', alarm_ms = alarm_ms })
      return
    end
    actor.asked = nil
    Actor.move(actor, 'sleeping',
      { waiting_for = actor.expected > 0 and 'results' or 'message', alarm_ms = alarm_ms })
  end

  -- `answer` is this turn's, if it gave one. A JSON answer stands alone; texts are joined.
  function Turn.close(actor, wait, answer)
    local answers = key(actor, 'answers')
    if actor.expected + actor.unread_results > 0 then actor.asked = nil end
    actor.spoken_to = nil
    actor.in_turn, actor.wakes_on_any = nil, wait and wait.any and 'yes' or nil
    if Mail.should_wake(actor) then
      if answer and answer.format == 'text' then call('RPUSH', answers, answer.text) end
      Actor.wake(actor)
    elseif wait or actor.expected > 0 then
      sleep(actor, wait)
    elseif actor.became then
      Mail.notice(actor, 'continue', 'Go on under your new behavior.')
      Actor.wake(actor)
    elseif answer.format == 'json' then
      Life.complete(actor, answer)
    else
      local texts = call('LRANGE', answers, 0, -1)
      texts[#texts + 1] = answer.text
      Life.complete(actor, plain(table.concat(texts, '\n\n')))
    end
  end

  -- `result` is {record, tool, call_id, is_error, summary, notices}.
  function Turn.store_result(actor, result)
    Actor.append(actor, result.record)
    actor.deaths = 0
    for _, text in ipairs(result.notices or {}) do
      Events.emit(actor, 'run_notice', { text = text })
    end
    Events.emit(actor, 'tool_result', { tool = result.tool, call_id = result.call_id,
      is_error = result.is_error, result_summary = Events.summary(result.summary) })
  end

  -- An interrupted run starts nothing new: its actors go back to the backlog.
  function Turn.interrupted(actor)
    if not Run.of(actor).halted then return nil end
    Actor.wake(actor)
    return { released = true }
  end
end
