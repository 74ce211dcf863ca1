-- Tells the reader of events about a tool that is out of order, with no call to it.
--   args: tool, reason
--   events: tool_result
transitions.report_tool_problem = fenced(function(actor, args)
  Events.emit(actor, 'tool_result', { tool = args.tool, call_id = null, is_error = true,
    result_summary = Events.summary(args.reason) })
end)
