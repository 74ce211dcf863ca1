-- A tool call begins.
--   args: tool, call_id, summary; for a call with effects, record, and changes_files
--   reply: {period} (as in lib/saving.lua), or {released}
--   events: tool_call
transitions.start_tool = fenced(function(actor, args)
  if args.record then
    local interrupted = Turn.interrupted(actor)
    if interrupted then return interrupted end
    Actor.append(actor, args.record)
    Replicas.require_acknowledgement()
  end
  Events.emit(actor, 'tool_call',
    { tool = args.tool, call_id = args.call_id, input_summary = Events.summary(args.summary) })
  return { period = args.changes_files and Saving.note_change(Run.of(actor)) or 0 }
end)
