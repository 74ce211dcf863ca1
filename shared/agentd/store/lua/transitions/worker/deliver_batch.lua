-- Hands some of a batch's results to their actors, and wakes those. One that has its result
-- already, or has ended, is passed over. The batch is forgotten once no actor awaits it.
--   args: batch, claim, results (each {actor, result}), notice (for the user)
--   events: run_notice
function transitions.deliver_batch(args)
  local batch = Batches.claimed(args)
  for _, each in ipairs(args.results) do
    local actor = Actor.get(each.actor)
    if actor and actor.batch == batch.id then Batches.deliver(batch, actor, each.result) end
  end
  local run = Run.get(batch.run)
  if args.notice and run and (run.status == 'running' or run.status == 'paused') then
    Events.emit(Actor.get(run.root), 'run_notice', { text = args.notice })
  end
  if batch.awaited == 0 then Batches.close(batch) end
end
