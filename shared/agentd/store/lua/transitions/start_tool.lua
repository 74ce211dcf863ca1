-- A tool call begins.
--   args: tool, call_id, summary; for a call with effects, record and place (its workspace)
--   reply: {saved}: whether the run has saved the workspace's uncommitted work; or {released}
--   events: tool_call
transitions.start_tool = fenced(function(actor, args)
  local interrupted = args.record and Turn.interrupted(actor)
  if interrupted then return interrupted end
  if args.record then Actor.append(actor, args.record) end
  Events.emit(actor, 'tool_call',
    { tool = args.tool, call_id = args.call_id, input_summary = Events.summary(args.summary) })
  return { saved = args.place and call('SISMEMBER', key(Run.of(actor), 'saved'), args.place) == 1 }
end)
