-- The actor works in a private copy, so the folders of copies are cleared when the run stops.
--   args: on_a_branch
transitions.use_copy = fenced(function(actor, args)
  local run = Run.of(actor)
  Saving.note_change(run)
  if args.on_a_branch then run.uncommitted = 'yes' end
end)
