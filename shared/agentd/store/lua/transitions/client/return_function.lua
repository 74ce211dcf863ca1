-- A client commits the result of a call that it has claimed.
--   args: actor, id, result
function transitions.return_function(args)
  local actor = Functions.claimed_from(args.actor, args.id) or refuse('fenced')
  Functions.set(actor, args.id, 'result', args.result)
  if Functions.is_awaited(actor, args.id) then Actor.wake(actor) end
end
