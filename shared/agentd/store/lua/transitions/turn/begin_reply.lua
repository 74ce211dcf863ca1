-- A reply has begun, so the calls that follow it can read the cache, and its input is known.
--   args: input (what the prompt costs, if the stream has said so)
transitions.begin_reply = fenced(function(actor, args)
  if args.input then Ledger.confirm_input(actor, args.input) end
  Cache.release(actor, true)
end)
