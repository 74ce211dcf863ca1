-- Mailboxes. A mailbox holds what is unread: receiving a message moves it into the history.

do
  local PAGE, WORKFLOW_BYTES = 200, 4194304

  local function drop(actor, message)
    Events.emit(actor, 'message_dropped', { message_id = message.id, kind = message.kind,
      from = message.from, to = actor.id, reason = actor.state })
    local sender = message.kind == 'message' and Actor.get(message.from)
    if sender and not Actor.has_ended(sender) then
      Mail.notice(sender, 'dropped',
        actor.id .. ' ended before it read your message ' .. message.id)
    end
  end

  -- Results are gathered: they wake an actor only once all are in, unless it waits for any.
  function Mail.should_wake(actor)
    return actor.unread_mail > 0
      or (actor.unread_results > 0 and (actor.expected == 0 or actor.wakes_on_any ~= nil))
  end

  local function deliver(actor, message, payload)
    if message.kind == 'result' then
      actor.expected = actor.expected - 1
      call('SREM', key(actor, 'expected'), message.from)
    end
    if Actor.has_ended(actor) then
      drop(actor, message)
      return
    end
    message.timestamp = Events.timestamp()
    message.payload, message.format = payload.text, payload.format
    if message.urgent then message.urgent, actor.unread_urgent = 'yes', actor.unread_urgent + 1 end
    call('XADD', key(actor, 'mailbox'), '*', unpack(to_list(message)))
    local counter = message.kind == 'result' and 'unread_results' or 'unread_mail'
    actor[counter], actor.drained = actor[counter] + 1, nil
    if message.from == HUMAN then actor.asked = nil end
    local is_between_turns = actor.waiting_for and not actor.in_turn
    if is_between_turns and Mail.should_wake(actor) then Actor.wake(actor) end
  end

  -- `message` is {kind, from, to, customer, status, reason, context, urgent, is_reply}.
  -- The event is about `actor`.
  function Mail.send(actor, message, payload)
    local run = Run.of(actor)
    run.messages = run.messages + 1
    message.id = string.sub(run.id, -8) .. '-' .. digits(run.messages)
    local for_a_person = message.to == HUMAN and message.kind == 'message'
    Events.emit(actor, 'actor_send', { message_id = message.id, kind = message.kind,
      from = message.from, to = message.to, customer = message.customer,
      payload_summary = Events.summary(payload.text), urgent = message.urgent,
      is_reply = message.is_reply },
      { payload = for_a_person and literal(payload) or nil })
    if message.to ~= HUMAN then deliver(Actor.get(message.to), message, payload) end
  end

  function Mail.notice(actor, reason, text)
    Mail.send(actor, { kind = 'notice', from = RUNTIME, to = actor.id, customer = actor.customer,
      reason = reason }, plain(reason .. ': ' .. text))
  end

  local function take(actor, entry)
    local message = to_table(entry[2])
    local counter = message.kind == 'result' and 'unread_results' or 'unread_mail'
    actor[counter] = actor[counter] - 1
    if message.urgent then message.urgent, actor.unread_urgent = true, actor.unread_urgent - 1 end
    call('XDEL', key(actor, 'mailbox'), entry[1])
    return message
  end

  -- Gives the message as JSON, for the history.
  local function read(actor, message)
    Events.emit(actor, 'actor_receive', { message_id = message.id })
    if message.kind == 'message' and message.from == HUMAN then actor.spoken_to = 'yes' end
    local raw = { payload = literal({ text = message.payload, format = message.format }),
      context = message.context }
    message.payload, message.format, message.context = nil, nil, nil
    return object(message, raw)
  end

  -- Takes messages out of the mailbox in order, until `visit` returns true.
  local function take_each(actor, visit)
    local mailbox = key(actor, 'mailbox')
    while actor.unread_mail + actor.unread_results > 0 do
      local count = math.min(actor.unread_results + 1, PAGE)
      local entries = call('XRANGE', mailbox, '-', '+', 'COUNT', digits(count))
      assert(entries[1], 'a mailbox has lost messages')
      for _, entry in ipairs(entries) do
        if visit(take(actor, entry)) then return end
      end
    end
  end

  -- The next message, together with any results that lie before it, as a JSON array.
  -- A workflow's turns are free, so it takes large results a few at a time.
  function Mail.receive(actor)
    local received, bytes = {}, 0
    take_each(actor, function(message)
      bytes = bytes + #message.payload
      received[#received + 1] = read(actor, message)
      return message.kind ~= 'result' or (actor.kind == 'workflow' and bytes > WORKFLOW_BYTES)
    end)
    return array(received)
  end

  -- All the urgent messages, as a JSON array. The others stay where they are.
  function Mail.receive_urgent(actor)
    local received = {}
    for _, entry in ipairs(call('XRANGE', key(actor, 'mailbox'), '-', '+')) do
      if to_table(entry[2]).urgent then
        received[#received + 1] = read(actor, take(actor, entry))
      end
    end
    assert(received[1], 'a mailbox has lost messages')
    return array(received)
  end

  function Mail.drop_all(actor)
    take_each(actor, function(message) drop(actor, message) end)
  end
end
