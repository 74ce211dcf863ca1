-- Stores a part of what a run will reuse, as in lib/reuse.lua. It expires unless the run starts.
--   args: run, fields
function transitions.store_recording(args)
  local recording, hour_ms = 'agentd:run:' .. args.run .. ':recording', 3600000
  for name, text in pairs(args.fields) do
    call('HSET', recording, name, text)
  end
  call('PEXPIRE', recording, hour_ms)
end
