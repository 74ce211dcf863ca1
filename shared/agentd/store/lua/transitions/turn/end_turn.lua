-- Ends a turn: the actor goes on, sleeps or completes.
--   args: wait {any, timeout_ms}, or answer (the closing text), or neither (it missed the schema)
--   reply: {released}; or nothing, if an answer is due and there is none
--   events: actor_wait, or actor_send and actor_complete
transitions.end_turn = fenced(function(actor, args)
  local answers = Turn.would_answer(actor, args.wait)
  if answers and not args.answer then return nil end
  Turn.close(actor, args.wait, answers and args.answer or nil)
  return { released = true }
end)
