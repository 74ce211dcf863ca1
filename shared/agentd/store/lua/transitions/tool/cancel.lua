-- The tool `cancel`, stored together with its result.
--   args: target, reason, result
--   events: actor_complete and the result's actor_send for each actor stopped, tool_result
transitions.cancel = fenced(function(actor, args)
  local target = Actor.get(args.target)
  local above = target and target.parent
  while above and above ~= actor.id do above = Actor.get(above).parent end
  if not above then refuse('not_a_descendant', args.target) end
  Life.stop(target, 'cancelled', args.reason)
  Turn.store_result(actor, args.result)
end)
