-- Starts a run: creates its root, whose customer is `human`, and sends it the task.
--   args: run, root (a child as in Life.begin), setup
--   events: run_start, actor_create, actor_send
function transitions.submit(args)
  if Run.get(args.run) then refuse('run_exists', args.run) end
  if Actor.get(args.root.id) then refuse('id_taken') end
  call('SET', 'agentd:format', FORMAT)
  local run = Rows.new('run', args.run,
    { status = 'running', root = args.root.id, format = FORMAT })
  call('SET', key(run, 'setup'), args.setup)
  call('ZADD', 'agentd:runs', digits(NOW), run.id)
  Life.begin(run, nil, HUMAN, args.root)
end
