-- Records that a batch is about to be created. From here on it is never simply sent again.
--   args: batch, claim, size (its requests)
--   reply: whether to go ahead
function transitions.attempt_batch(args)
  local batch = Batches.claimed(args)
  if batch.unwanted or not Run.is_active(Run.get(batch.run)) then
    Batches.release(batch, 0)
    return false
  end
  batch.state, batch.size, batch.attempted_at = 'attempted', args.size, NOW
  Replicas.require_acknowledgement()
  return true
end
