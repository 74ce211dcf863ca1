-- How the call that an actor has put into a batch stands. It comes before each of its holds.
--   reply: {result, digest, max_tokens, waited_ms}, if the result is in; {released}, if it is
--          still to come; or {goes_direct, longest_reply}, if there is no such call
--   events: actor_wait
transitions.collect_batched = fenced(function(actor)
  if actor.hold_state ~= 'batched' then
    return { goes_direct = actor.goes_direct ~= nil, longest_reply = actor.longest_reply }
  end
  if actor.batch and Batches.get(actor.batch) then return Batches.wait(actor) end
  local stored = to_table(call('HGETALL', key(actor, 'batched')))
  return { result = stored.result or '{"type":"lost"}', digest = stored.digest,
    max_tokens = actor.hold_tokens, waited_ms = NOW - (stored.since or NOW) }
end)
