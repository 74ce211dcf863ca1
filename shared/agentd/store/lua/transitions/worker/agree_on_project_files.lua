-- Keeps the first reading of a workspace's instructions and skills, so that every worker writes
-- the same prompt, whatever the run does to those files.
--   args: run, workspace, files (JSON)
--   reply: the reading that was kept
function transitions.agree_on_project_files(args)
  local stored = key(Run.get(args.run) or refuse('unknown_run', args.run), 'project_files')
  call('HSETNX', stored, args.workspace, args.files)
  return call('HGET', stored, args.workspace)
end
