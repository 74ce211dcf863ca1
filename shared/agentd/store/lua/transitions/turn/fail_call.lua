-- A call brought no reply. It is free, unless its outcome is unknown.
--   args: reason, may_be_billed, and at most one of: delay_ms (try again then; with `model`, hold
--         back every worker's calls to it), needs_a_person (block until the run is resumed)
--   events: model_retry, actor_wait
transitions.fail_call = fenced(function(actor, args)
  if not args.may_be_billed then Ledger.mark_unsent(actor) end
  local unconfirmed = Ledger.abandon(actor)
  actor.failures = actor.failures + 1
  Events.emit(actor, 'model_retry', { reason = args.reason, attempt = actor.failures,
    delay_ms = args.delay_ms }, { unconfirmed_usd = usd(unconfirmed) })
  if args.model and call('PTTL', 'agentd:backoff:' .. args.model) < args.delay_ms then
    call('SET', 'agentd:backoff:' .. args.model, args.reason, 'PX', digits(args.delay_ms))
  end
  if args.needs_a_person then
    actor.failures = 0
    return Actor.block(actor, { waiting_for = 'api', detail = args.reason })
  elseif args.delay_ms then
    return Actor.block(actor, { waiting_for = args.model and 'rate_limit' or 'retry',
      detail = args.reason, alarm_ms = args.delay_ms })
  end
end)
