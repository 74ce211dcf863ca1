-- The actor fails, and takes its descendants with it.
--   args: reason, said (its last text, if that is not its last reply's)
--   events: actor_send and actor_complete for each
transitions.fail = fenced(function(actor, args)
  if args.said then call('SET', key(actor, 'said'), args.said) end
  Merging.give_up_landing(actor)
  Life.stop(actor, 'failed', args.reason)
  return { released = true }
end)
