-- A person's answer to ask_approval.
--   args: actor, approved, reason, call_id (the call that was shown), resume_if_paused
function transitions.decide(args)
  local actor = Actor.get(args.actor) or refuse('unknown_actor', args.actor)
  if actor.waiting_for ~= 'approval' then refuse('nothing_to_approve', actor.id) end
  if args.call_id and args.call_id ~= actor.asks_about then refuse('another_call', actor.id) end
  Actor.append(actor, quote({ type = 'decided', call_id = actor.asks_about,
    approved = args.approved, reason = args.reason }))
  actor.asks_about = nil
  Events.emit(actor, 'actor_wait',
    { waiting_for = 'worker', detail = args.approved and 'approved' or 'denied' })
  Actor.wake(actor)
  if args.resume_if_paused then Run.resume_if_paused(Run.of(actor)) end
end
