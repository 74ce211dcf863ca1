-- A runner's heartbeat. The key says that its toolchain has had a live runner within `patience_ms`.
--   args: toolchain, patience_ms
function transitions.runner_tick(args)
  call('SET', 'agentd:runner:' .. args.toolchain, CLIENT, 'PX', digits(args.patience_ms))
end
