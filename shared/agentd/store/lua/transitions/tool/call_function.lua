-- Offers calls to the programs that serve their functions, and waits for the first of them.
-- A claim that has lapsed is offered again only if the call is repeatable.
--   args: calls (each {id, name, request}; the others are reads that may overlap), repeatable
--   reply: {result}; {interrupted}; or {released}
--   events: actor_wait
do
  -- The milliseconds until the call needs another look, or nil if it is lost.
  local function advance(actor, wanted, repeatable)
    local left_ms = Functions.claim_left_ms(actor, wanted.id)
    if left_ms and left_ms > 0 then return left_ms end
    if left_ms and not repeatable then return nil end
    return Functions.offer(actor, wanted)
  end

  transitions.call_function = fenced(function(actor, args)
    local first = args.calls[1]
    Functions.forget_earlier_replies(actor)
    local result = Functions.get(actor, first.id, 'result')
    if result then return { result = result } end
    local alarm_ms = advance(actor, first, args.repeatable)
    if not alarm_ms then
      Functions.set(actor, first.id, 'server', 'nobody')
      return { interrupted = true }
    end
    for i = 2, #args.calls do
      local next_read = args.calls[i]
      if not Functions.get(actor, next_read.id, 'result') then advance(actor, next_read, true) end
    end
    actor.awaits = first.id
    return Actor.block(actor,
      { waiting_for = 'function', detail = first.name, alarm_ms = alarm_ms })
  end)
end
