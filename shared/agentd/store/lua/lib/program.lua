-- A program is a root that a client drives, so no worker ever takes it. The client holds it under
-- a token, and has to renew that hold. As a workflow's does, the root's history records the
-- children that it has launched and the results that it has read.

do
  local HOLD_MS = 5000

  function Program.hold(run, holder)
    run.program_holder, run.program_until = holder, NOW + HOLD_MS
  end

  function Program.release(run)
    run.program_holder, run.program_until = nil, 0
  end

  -- The root of the run, for a transition that only the holder may make.
  function Program.held_root(args)
    local run = Run.get(args.run) or refuse('unknown_run', args.run)
    if run.program_holder ~= args.holder then refuse('program_taken_over', run.id) end
    return Actor.get(run.root), run
  end

  -- Takes the place of waking. With no result to await, the root counts as moving only while its
  -- client lives. So the run pauses when its children are stuck, or are done and the client gone.
  function Program.review(root)
    local held_until = Run.of(root).program_until
    local left_ms = held_until > 0 and math.max(held_until - NOW, Workers.grace_ms()) or 0
    root.in_turn = nil
    if root.expected > 0 then
      if root.waiting_for ~= 'results' then
        Actor.move(root, 'sleeping', { waiting_for = 'results' })
      end
    elseif left_ms == 0 then
      Actor.move(root, 'blocked', { waiting_for = 'program' })
    else
      root.in_turn = 'yes' -- so that the alarm wakes it, and sends no notice
      if root.alarm then
        Timers.set(root, 'alarm', left_ms)
      else
        Actor.move(root, 'blocked', { waiting_for = 'program', alarm_ms = left_ms })
      end
    end
  end

  -- Moves all its mail into its history, and gives those records.
  function Program.read_mail(root)
    local records = {}
    while root.unread_mail + root.unread_results > 0 do
      records[#records + 1] = Turn.open(root)
    end
    return records
  end
end
