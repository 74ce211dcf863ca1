-- A call brought no reply. It is free, unless its outcome is unknown.
--   args: reason, request_id, may_be_billed, was_batched (the fault is a batch's result), and at
--         most one of: retry (as in ModelCall.plan_retry; with retry.model, every worker's calls
--         to it are held back), needs_a_person, has_expired
--   reply: {released} if the actor waits for its next try, or until the run is resumed
--   events: model_retry, actor_wait
do
  local MOST_EXPIRIES = 3

  local function time_of_day(ms)
    local minutes = math.floor(ms / 60000)
    return string.format('%02d:%02d UTC', math.floor(minutes / 60) % 24, minutes % 60)
  end

  local function wait_for_a_person(actor, reason)
    if Outage.is_prober(actor) then Outage.give_up(Run.of(actor), reason) end
    actor.failures, actor.failing_since, actor.expiries = 0, 0, 0
    return Actor.block(actor, { waiting_for = 'api', detail = reason })
  end

  -- Gives what counts as unconfirmed. A call that is still in a batch keeps its hold.
  local function give_up_hold(actor, args)
    if actor.hold_state == 'batched' and not args.was_batched then return 0 end
    if actor.hold_state and not args.may_be_billed then actor.hold_state = 'reserved' end
    return Ledger.abandon(actor)
  end

  transitions.fail_call = fenced(function(actor, args)
    local unconfirmed, retry = give_up_hold(actor, args), args.retry
    actor.failures = actor.failures + 1
    if args.has_expired then actor.expiries = actor.expiries + 1 end
    local delay_ms, deadline
    if retry then delay_ms, deadline = ModelCall.plan_retry(actor, retry) end
    Events.emit(actor, 'model_retry', { reason = args.reason, attempt = actor.failures,
      delay_ms = delay_ms, request_id = args.request_id }, { unconfirmed_usd = usd(unconfirmed) })
    if delay_ms then
      if retry.model then ModelCall.throttle(actor, retry.model, delay_ms, args.reason) end
      Outage.pass_on(actor, delay_ms)
      return Actor.block(actor, { waiting_for = retry.model and 'rate_limit' or 'retry',
        detail = '(until ' .. time_of_day(deadline) .. ') ' .. args.reason, alarm_ms = delay_ms })
    elseif retry or args.needs_a_person or actor.expiries >= MOST_EXPIRIES then
      return wait_for_a_person(actor, args.reason)
    end
  end)
end
