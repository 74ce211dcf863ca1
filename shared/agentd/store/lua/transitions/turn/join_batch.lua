-- A call that has its hold joins the batch that the run is gathering, and its actor waits.
--   args: request (JSON), digest (of the request without its max_tokens)
--   reply: {released}
--   events: actor_wait
transitions.join_batch = fenced(function(actor, args)
  assert(actor.hold_state == 'reserved', 'a call joins a batch with no hold')
  Timers.start_timeouts(actor)
  Batches.join(actor, args.request, args.digest)
  return Batches.wait(actor)
end)
