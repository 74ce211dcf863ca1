-- Ends a turn: the actor goes on, sleeps or completes.
--   args: wait {any, timeout_ms}; answer, if the closing text can be one; text, if it is not the
--         same as that
--   reply: {released}; or nothing, if an answer is due and there is none
--   events: actor_wait, or actor_send and actor_complete
transitions.end_turn = fenced(function(actor, args)
  local answers = Turn.would_answer(actor, args.wait)
  if answers and not args.answer then return nil end
  local closing = args.answer or (args.text and plain(args.text))
  if closing and not answers then Turn.reply_to_person(actor, closing) end
  Turn.close(actor, args.wait, answers and args.answer or nil)
  return { released = true }
end)
