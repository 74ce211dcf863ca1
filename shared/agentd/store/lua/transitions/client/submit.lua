-- Starts a run: creates its root, whose customer is `human`, and sends it the task.
--   args: run, root (a child as in Life.begin), setup, key (as in lib/request_keys.lua)
--   reply: {run, root}, which are those of an earlier run if the key names one
--   events: run_start, actor_create, actor_send
function transitions.submit(args)
  local earlier = args.key and RequestKeys.earlier_run(args.key)
  if earlier then return { run = earlier.id, root = earlier.root } end
  if Run.get(args.run) then refuse('run_exists', args.run) end
  if Actor.get(args.root.id) then refuse('id_taken') end
  call('SET', 'agentd:format', FORMAT)
  local run = Rows.new('run', args.run,
    { status = 'running', root = args.root.id, format = FORMAT, submitter = CLIENT })
  call('SET', key(run, 'setup'), args.setup)
  call('ZADD', 'agentd:runs', digits(NOW), run.id)
  if args.key then RequestKeys.bind(args.key, run) end
  if args.root.kind == 'program' then Program.hold(run) end -- until its client takes it over
  Life.begin(run, nil, HUMAN, args.root)
  return { run = run.id, root = run.root }
end
