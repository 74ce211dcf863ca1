-- A client says which functions it serves, renews its claims, and claims more calls.
--   args: names, room (for that many more calls), renew (each {actor, id})
--   reply: claimed (their requests), lost (the ids of calls that are no longer this client's)
function transitions.serve_functions(args)
  local claimed, lost = {}, {}
  Functions.announce(args.names)
  for _, running in ipairs(args.renew) do
    local actor = Functions.claimed_from(running.actor, running.id)
    if actor then Functions.renew(actor, running.id) else lost[#lost + 1] = running.id end
  end
  for _, name in ipairs(args.names) do
    Functions.claim(name, claimed, args.room)
  end
  return { claimed = claimed[1] and claimed, lost = lost[1] and lost }
end
