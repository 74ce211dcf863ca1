-- Stores a reply, before any of its tools run, and replaces the hold by the real price.
--   args: cost, record, restart (as in append), said (the reply's text), event (more fields, as
--         JSON), cut_off_by_limit (it was cut off at a max_tokens that a limit had shrunk)
--   events: model_call
transitions.store_reply = fenced(function(actor, args)
  local run, short, held = Run.of(actor), actor.short_account, actor.hold
  Ledger.settle(actor, args.cost, 0)
  Cache.release(actor, true)
  actor.calls, run.model_calls = actor.calls + 1, run.model_calls + 1
  actor.failures, actor.deaths, actor.short_account = 0, 0, nil
  if args.record then Actor.append(actor, args.record) end
  if args.restart then actor.start = actor.length - 1 end
  if args.said then call('SET', key(actor, 'said'), args.said) end
  args.event.cost_usd = usd(args.cost)
  Events.emit(actor, 'model_call', {}, args.event)
  if not args.cut_off_by_limit then return nil end
  if Ledger.left(actor) <= held then return Ledger.stop(actor, Actor.get(short)) end
  Actor.wake(actor) -- the limit was raised meanwhile
  return { released = true }
end)
