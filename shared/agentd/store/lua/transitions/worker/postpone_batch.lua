-- A batch is not ready, or the API could not say. It is looked at again, each time a little later.
-- After a fault that lasts, its actors wait for a person, and keep their holds.
--   args: batch, claim, fault (its reason), patience_ms (with a fault; 0 if it does not pass)
--   events: actor_wait
do
  local LONGEST_POLL_MS, SLOWING = 60000, 1.5

  local function wait_for_a_person(batch, reason)
    local why = { waiting_for = 'api', detail = reason }
    for _, actor in ipairs(Batches.members(batch)) do
      if actor.waiting_for == 'batch' then Actor.block(actor, why) end
      Ledger.block_queues(actor, why)
    end
  end

  function transitions.postpone_batch(args)
    local batch = Batches.claimed(args)
    if not args.fault then
      batch.failing_since = 0
    elseif batch.failing_since == 0 then
      batch.failing_since = NOW
    end
    if args.fault and NOW - batch.failing_since >= args.patience_ms then
      wait_for_a_person(batch, args.fault)
    end
    local delay_ms = math.min(Batches.FIRST_POLL_MS * SLOWING ^ batch.polls, LONGEST_POLL_MS)
    batch.polls = batch.polls + 1
    Batches.release(batch, batch.unwanted and 0 or delay_ms)
  end
end
