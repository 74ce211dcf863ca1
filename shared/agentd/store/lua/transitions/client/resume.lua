-- Goes on with a run, and lets actors that wait for more money or for the API try at once.
--   args: run, limit and cost_limit (a new limit, in nano-dollars and as JSON), hosts (to allow)
--   reply: the seq of the last event before the run went on
--   events: run_resume
function transitions.resume(args)
  local run = Run.unfinished(args.run)
  local root = Actor.get(run.root)
  local committed = root.spent + root.unconfirmed + root.held
  if args.limit and args.limit < committed then refuse('limit_too_low', usd(committed)) end
  if args.limit then
    Ledger.set_limit(root, args.limit)
    call('HSET', key(root, 'capabilities'), 'cost_limit', args.cost_limit)
  end
  for _, host in ipairs(args.hosts) do run.added_hosts = (run.added_hosts or '') .. ' ' .. host end
  local seq = run.seq
  Run.resume(run)
  ModelCall.retry_now(run)
  Batches.retry_now(run)
  for _, id in ipairs(call('ZRANGE', key(run, 'stuck'), 0, -1)) do
    local actor = Actor.get(id)
    local need = actor.waiting_for
    if need == 'cost_limit' or need == 'api' or need == 'mcp' then Actor.wake(actor) end
  end
  return seq
end
