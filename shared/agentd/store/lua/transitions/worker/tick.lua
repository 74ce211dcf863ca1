-- A worker's heartbeat. It also fires timers and removes silent workers.
--   args: info (what this worker can do, as JSON)
--   reply: revoked (leases that this worker has lost), next_ms (until the next timer),
--          saves (the runs whose files it is to save, each {run, period})
function transitions.tick(args)
  Workers.heartbeat(args.info)
  Workers.remove_silent()
  return { next_ms = Timers.fire(), revoked = Workers.take_revoked(), saves = Saving.claim() }
end
