-- Asks leave to call the model, and holds the call's worst case against every limit above it.
--   args: want (as in Ledger.hold), model, prefix (if siblings may share it), jitter (0 to 1)
--   reply: {max_tokens, shrunk, leads} to go ahead; {must_count} to count the tokens and ask again;
--          or {released}, when the actor waits or a limit has stopped it
--   events: actor_wait
transitions.hold = fenced(function(actor, args)
  local interrupted = Turn.interrupted(actor)
  if interrupted then return interrupted end

  local backoff_ms = call('PTTL', 'agentd:backoff:' .. args.model)
  if backoff_ms > 0 then
    return Actor.block(actor, { waiting_for = 'rate_limit',
      alarm_ms = backoff_ms + args.jitter * math.min(backoff_ms / 2 + 100, 5000) })
  end
  if args.prefix and Cache.makes_wait(actor, args.prefix) then
    return Actor.block(actor, { waiting_for = 'cache', alarm_ms = Cache.PATIENCE_MS })
  end

  local verdict = Ledger.hold(actor, args.want)
  if verdict == 'count' then return { must_count = true } end
  if verdict ~= 'held' then return { released = true } end
  actor.hold_state = 'sent'
  if actor.resumed then Events.emit(actor, 'actor_wait', { waiting_for = 'model' }) end
  actor.resumed = nil
  return { max_tokens = actor.hold_tokens, shrunk = actor.short_account ~= nil,
    leads = args.prefix and Cache.lead(actor, args.prefix) }
end)
