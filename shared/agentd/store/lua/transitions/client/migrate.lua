-- The steps of store/migration.py.

-- From here on, older releases refuse this Redis, so no more runs in their format appear.
function transitions.begin_migration()
  call('SET', 'agentd:format', FORMAT)
end

--   args: run, setup (in today's format)
function transitions.migrate_run(args)
  local run = Run.get(args.run)
  if not run or run.format == FORMAT then return end
  run.format = FORMAT
  call('SET', key(run, 'setup'), args.setup)
  call('DEL', key(run, 'saved'))
end

function transitions.finish_migration()
  call('SET', 'agentd:migrated', FORMAT)
end
