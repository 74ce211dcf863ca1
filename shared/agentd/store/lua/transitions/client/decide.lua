-- A person's answer to ask_approval.
--   args: actor, decision (as in lib/approvals.lua), call_id (the call that was shown),
--         resume_if_paused
--   events: tool_decision and actor_wait, for each call that it answers; run_resume
function transitions.decide(args)
  local actor = Actor.get(args.actor) or refuse('unknown_actor', args.actor)
  if actor.waiting_for ~= 'approval' then refuse('nothing_to_approve', actor.id) end
  if args.call_id and args.call_id ~= actor.asks_about then refuse('another_call', actor.id) end
  if args.decision.always then
    Approvals.cover_every_call(Run.of(actor), actor.detail, args.decision)
  else
    Approvals.answer(actor, args.decision)
  end
  if args.resume_if_paused then Run.resume_if_paused(Run.of(actor)) end
end
