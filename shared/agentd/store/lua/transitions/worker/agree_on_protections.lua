-- Keeps the first list of a run's protected paths, so that every worker writes the same prompt.
--   args: run, paths (JSON)
--   reply: the list that was kept
function transitions.agree_on_protections(args)
  local stored = key(Run.get(args.run) or refuse('unknown_run', args.run), 'protections')
  call('SET', stored, args.paths, 'NX')
  return call('GET', stored)
end
