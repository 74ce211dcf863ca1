-- Asks to call the model, and holds the call's worst case against every limit above it.
--   args: worst_case (as in Ledger.hold), model, prefix (if siblings may share it), jitter (0 to 1)
--   reply: {max_tokens, size, leads} to go ahead; {count = 'advised' or 'required'} to count the
--          tokens and ask again; or {released}, when the actor waits or a limit has stopped it
--   events: actor_wait
transitions.hold = fenced(function(actor, args)
  Ledger.mark_unsent(actor)
  return Turn.interrupted(actor) or ModelCall.hold(actor, args)
end)
