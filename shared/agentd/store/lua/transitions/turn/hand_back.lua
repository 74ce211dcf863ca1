-- A worker that is shutting down returns an actor in the middle of its turn.
transitions.hand_back = fenced(function(actor)
  Ledger.mark_unsent(actor)
  Actor.wake(actor)
  return { released = true }
end)
