-- A workflow says how many of its items have failed, in all. Saying it again changes nothing.
--   args: failed, projected_usd (after a sample, as JSON)
transitions.report_items = fenced(function(actor, args)
  local run = Run.of(actor)
  run.failed_items = run.failed_items + args.failed - actor.failed_items
  actor.failed_items = args.failed
  if args.projected_usd then run.projected_usd = args.projected_usd end
end)
