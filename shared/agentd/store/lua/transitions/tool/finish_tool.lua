-- Stores the result of a tool call that has no effect in Redis.
--   args: result (as in Turn.store_result)
--   events: run_notice, tool_result
transitions.finish_tool = fenced(function(actor, args)
  if actor.dispatched then call('DEL', key(actor, 'call')) end
  actor.dispatched = nil
  Turn.store_result(actor, args.result)
end)
