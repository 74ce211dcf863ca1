-- A worker that is shutting down returns an actor in the middle of its turn.
transitions.hand_back = fenced(function(actor)
  Ledger.recall(actor)
  Actor.wake(actor)
  return { released = true }
end)
