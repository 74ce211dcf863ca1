-- Stores the result of a tool call that has no effect in Redis.
--   args: result (as in Turn.store_result), place (a workspace that has now been saved)
--   events: tool_result
transitions.finish_tool = fenced(function(actor, args)
  if args.place then call('SADD', key(Run.of(actor), 'saved'), args.place) end
  if actor.dispatched then call('DEL', key(actor, 'call')) end
  actor.dispatched = nil
  Turn.store_result(actor, args.result)
end)
