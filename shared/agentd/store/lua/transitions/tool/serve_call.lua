-- A runner claims a call, renews its claim, or commits the outcome.
--   args: actor, call_id, claim or outcome or neither
--   reply: the request, on the claim; or nothing, if the run has been interrupted
do
  local CLAIM_MS = 8000

  function transitions.serve_call(args)
    local actor = Actor.get(args.actor)
    local is_awaited = actor and not Actor.has_ended(actor) and actor.dispatched == args.call_id
    if not is_awaited then refuse('fenced') end
    local call_key = key(actor, 'call')
    local runner = call('HGET', call_key, 'runner')
    if args.claim and runner then refuse('fenced') end
    if not args.claim and runner ~= CLIENT then refuse('fenced') end
    if args.claim and not Run.is_active(Run.of(actor)) then
      -- It offers the call again when the run goes on.
      if actor.waiting_for == 'runner' then Actor.wake(actor) end
      return nil
    end
    if args.claim then
      Timers.start_timeouts(actor)
      Replicas.require_acknowledgement()
    end
    call('HSET', call_key, 'state', 'claimed', 'runner', CLIENT, 'deadline', digits(NOW + CLAIM_MS))
    if args.outcome then call('HSET', call_key, 'outcome', args.outcome) end
    if actor.waiting_for == 'runner' then
      if args.outcome then Actor.wake(actor) else Timers.set(actor, 'alarm', CLAIM_MS) end
    end
    return args.claim and call('HGET', call_key, 'request') or nil
  end
end
