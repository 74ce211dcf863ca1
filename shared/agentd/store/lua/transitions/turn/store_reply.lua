-- Stores a reply, before any of its tools run, and replaces the hold by the real price.
-- A reply with no record is only paid for, and its call is made again.
--   args: cost (without it, the hold is the cost), output_tokens, record, restart (as in append),
--         said (the reply's text), raised_tokens (the actor's max_tokens from now on),
--         event (more fields, as JSON), was_shrunk (it was cut off at fewer tokens than it wanted)
--   events: model_call
transitions.store_reply = fenced(function(actor, args)
  local run, cost = Run.of(actor), args.cost or actor.hold
  if args.record then
    Actor.append(actor, args.record)
    if args.restart then actor.start = actor.length - 1 end
    actor.calls, actor.cut_off_at, actor.failures, actor.failing_since = actor.calls + 1, 0, 0, 0
    run.patient_since = NOW
  elseif args.was_shrunk then
    actor.cut_off_at = math.max(actor.cut_off_at, actor.hold_tokens)
  end
  run.model_calls, actor.deaths, actor.expiries = run.model_calls + 1, 0, 0
  actor.goes_direct = not actor.hold_batched and not args.restart and 'yes' or nil
  actor.raised_tokens = math.max(actor.raised_tokens, args.raised_tokens or 0)
  if args.output_tokens then ReplyLengths.note(actor, args.output_tokens) end
  Ledger.settle(actor, cost, 0)
  Cache.release(actor, true)
  if args.said then call('SET', key(actor, 'said'), args.said) end
  args.event.cost_usd = usd(cost)
  Events.emit(actor, 'model_call', {}, args.event)
  if Outage.is_prober(actor) then Outage.finish(run) end
end)
