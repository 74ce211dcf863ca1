-- A worker's heartbeat. It also fires timers, removes silent workers and audits quiet runs.
--   args: info (what this worker can do, as JSON), batches_in_hand (absent if it takes none)
--   reply: revoked (leases that this worker has lost), next_ms (until the next timer),
--          saves (the runs whose files it is to save, each {run, period}),
--          batches (those whose next step it is to take, as in Batches.claim)
function transitions.tick(args)
  Workers.heartbeat(args.info)
  Damage.guard(nil, Workers.remove_silent)
  Audit.run_due()
  return { next_ms = Timers.fire(), revoked = Workers.take_revoked(),
    saves = Damage.try(nil, Saving.claim),
    batches = args.batches_in_hand and Damage.try(nil, Batches.claim, args.batches_in_hand) }
end
