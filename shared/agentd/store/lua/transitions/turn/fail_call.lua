-- A call brought no reply. It is free, unless its outcome is unknown.
--   args: reason, request_id, may_be_billed, and at most one of: retry (as in ModelCall.plan_retry;
--         with retry.model, every worker's calls to it are held back), needs_a_person
--   reply: {released} if the actor waits for its next try, or until the run is resumed
--   events: model_retry, actor_wait
do
  local function time_of_day(ms)
    local minutes = math.floor(ms / 60000)
    return string.format('%02d:%02d UTC', math.floor(minutes / 60) % 24, minutes % 60)
  end

  local function wait_for_a_person(actor, reason)
    if Outage.is_prober(actor) then Outage.give_up(Run.of(actor), reason) end
    actor.failures, actor.failing_since = 0, 0
    return Actor.block(actor, { waiting_for = 'api', detail = reason })
  end

  transitions.fail_call = fenced(function(actor, args)
    if not args.may_be_billed then Ledger.mark_unsent(actor) end
    local unconfirmed, retry = Ledger.abandon(actor), args.retry
    actor.failures = actor.failures + 1
    local delay_ms, deadline
    if retry then delay_ms, deadline = ModelCall.plan_retry(actor, retry) end
    Events.emit(actor, 'model_retry', { reason = args.reason, attempt = actor.failures,
      delay_ms = delay_ms, request_id = args.request_id }, { unconfirmed_usd = usd(unconfirmed) })
    if delay_ms then
      if retry.model then ModelCall.throttle(actor, retry.model, delay_ms, args.reason) end
      Outage.pass_on(actor, delay_ms)
      return Actor.block(actor, { waiting_for = retry.model and 'rate_limit' or 'retry',
        detail = '(until ' .. time_of_day(deadline) .. ') ' .. args.reason, alarm_ms = delay_ms })
    elseif retry or args.needs_a_person then
      return wait_for_a_person(actor, args.reason)
    end
  end)
end
