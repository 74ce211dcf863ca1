-- A command waits for one of its worker's slots. It asks every second, so an interrupt reaches it.
--   args: is_first
--   reply: {released}, if the run is interrupted
--   events: actor_wait, the first time
transitions.await_slot = fenced(function(actor, args)
  if args.is_first then Events.emit(actor, 'actor_wait', { waiting_for = 'slot' }) end
  return Turn.interrupted(actor)
end)

-- It has one, so its actor's timeout starts.
transitions.take_slot = fenced(function(actor)
  if not Run.of(actor).halted then Timers.start_timeouts(actor) end
end)
