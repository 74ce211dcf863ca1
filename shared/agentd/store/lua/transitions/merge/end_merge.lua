-- Ends an attempt to merge.
--   args: outcome ('merged', 'again', 'conflict' or 'verify'), summary, explanation (for the
--     actor, with the last two), notices
--   events: run_notice, tool_result, and those of a notice or of the actor's end
transitions.end_merge = fenced(function(actor, args)
  for _, text in ipairs(args.notices or {}) do
    Events.emit(actor, 'run_notice', { text = text })
  end
  if args.outcome == 'merged' then
    Merging.succeed(actor, args.summary)
  elseif args.outcome == 'again' then
    Merging.try_again(actor, args.summary)
  else
    Merging.refuse(actor, args.outcome, args.summary, args.explanation)
  end
  return { released = true }
end)
