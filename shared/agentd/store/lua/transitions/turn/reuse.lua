-- The steps that take the place of a call of the model, in a run that reuses an earlier one.

--   reply: {reply}, the counterpart's next; {released}; or nothing, if it has no more
--   events: reuse_end
transitions.next_recorded_reply = fenced(function(actor)
  local released = Turn.interrupted(actor) or Turn.take_urgent(actor)
  if released then return released end
  local reply = Reuse.next_reply(actor)
  return reply and { reply = reply } or nil
end)

-- Stores that reply as the actor's own.
--   args: record, restart and said (as in store_reply), saved (its cost, if it counts as a call)
--   events: model_reuse
transitions.reuse_reply = fenced(function(actor, args)
  actor.reused, actor.deaths = actor.reused + 1, 0
  Timers.start_timeouts(actor)
  Actor.append(actor, args.record)
  if args.restart then actor.start = actor.length - 1 end
  if args.said then call('SET', key(actor, 'said'), args.said) end
  if not args.saved then return end
  local run = Run.of(actor)
  actor.calls, run.reused_calls = actor.calls + 1, run.reused_calls + 1
  Events.emit(actor, 'model_reuse', {}, { saved_usd = usd(args.saved) })
end)

-- The actor has been told something else than its counterpart.
--   args: reason
--   events: reuse_end
transitions.end_reuse = fenced(function(actor, args)
  Reuse.stop(actor, args.reason)
end)
