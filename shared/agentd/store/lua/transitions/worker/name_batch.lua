-- Records the API's id of a batch. That is true whoever says it, so it needs no claim.
--   args: batch, api_id
--   reply: false if the run has given the batch up, so that it has to be cancelled
function transitions.name_batch(args)
  local batch = Batches.get(args.batch)
  if not batch then return false end
  batch.state, batch.api_id, batch.polls, batch.failing_since = 'sent', args.api_id, 0, 0
  Batches.release(batch, batch.unwanted and 0 or Batches.FIRST_POLL_MS)
  return true
end
