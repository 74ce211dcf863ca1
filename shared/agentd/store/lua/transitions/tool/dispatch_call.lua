-- Hands a tool call to a toolchain's runner, or looks at how it stands. A call is offered, then
-- claimed, then done. An offer stands until the toolchain has had no runner for `patience_ms`.
-- A claim has a deadline, which its runner keeps moving.
--   args: call_id, request, toolchain, patience_ms, enqueued (its job is on the queue)
--   reply: {enqueue}; {outcome}; {overdue: 'offered' or 'claimed'}; or {released}
--   events: actor_wait
transitions.dispatch_call = fenced(function(actor, args)
  local call_key = key(actor, 'call')
  if actor.dispatched ~= args.call_id then
    actor.dispatched = args.call_id
    call('HSET', call_key, 'state', 'offered', 'request', args.request,
      'deadline', digits(NOW + args.patience_ms))
  end
  local state, deadline, outcome = unpack(call('HMGET', call_key, 'state', 'deadline', 'outcome'))
  if outcome then return { outcome = outcome } end
  local left_ms = math.max(deadline - NOW, Workers.grace_ms())
  if state == 'offered' then
    left_ms = math.max(left_ms, call('PTTL', 'agentd:runner:' .. args.toolchain))
  end
  if left_ms == 0 then
    call('HSET', call_key, 'runner', 'nobody')
    return { overdue = state }
  end
  if state == 'offered' and not args.enqueued then return { enqueue = true } end
  return Actor.block(actor, { waiting_for = 'runner', alarm_ms = left_ms })
end)
