-- A message from `human`.
--   args: actor, payload, urgent, key (as in lib/request_keys.lua),
--         resume_if_paused (a run that paused for want of a person goes on)
--   events: actor_send, run_resume
function transitions.send_from_human(args)
  local known = args.key and Actor.get(args.actor)
  if known and RequestKeys.was_sent(args.key, Run.of(known)) then return end
  local actor = Actor.addressee(args.actor)
  if args.key then RequestKeys.note_sent(args.key, Run.of(actor)) end
  if args.resume_if_paused then Run.resume_if_paused(Run.of(actor)) end
  Mail.send(actor, { kind = 'message', from = HUMAN, to = actor.id, customer = HUMAN,
    urgent = args.urgent or nil }, args.payload)
end
