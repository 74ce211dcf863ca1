-- Adds a record to the history. With `restart`, readers need none of those before it.
--   args: record, restart
transitions.append = fenced(function(actor, args)
  Actor.append(actor, args.record)
  if args.restart then actor.start = actor.length - 1 end
end)
