-- A message from `human`.
--   args: actor, payload, carry_on (a run that paused for want of a person goes on)
--   events: actor_send, run_resume
function transitions.tell(args)
  local actor = Actor.addressee(args.actor)
  if args.carry_on then Run.carry_on(Run.of(actor)) end
  Mail.send(actor, { kind = 'message', from = HUMAN, to = actor.id, customer = HUMAN },
    args.payload)
end
