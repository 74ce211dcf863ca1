-- An actor with `isolation: worktree` completes only once its private copy has merged, and the last
-- actor of a run on a branch only once that is committed. Meanwhile its `merge` field is:
--   queued      It waits for its turn, since a run's merges go one at a time.
--   trying      A worker looks for conflicts and runs `verify`. Its parent's files are untouched.
--   landing     Its parent's files are being changed.
--   committing  The branch is being made.
-- In the last two it cannot be stopped, so an actor's work lands if and only if it completes.

do
  local MOST_REFUSALS = 3

  local function call_id(actor)
    return 'merge-' .. digits(actor.merge_attempts)
  end

  local function begin_attempt(actor)
    Run.of(actor).merger = actor.id
    actor.merge, actor.merge_attempts = 'trying', actor.merge_attempts + 1
    Events.emit(actor, 'tool_call',
      { tool = 'merge', call_id = call_id(actor), input_summary = 'its private copy' })
    Actor.wake(actor)
  end

  local function end_attempt(actor, summary, is_error)
    Events.emit(actor, 'tool_result', { tool = 'merge', call_id = call_id(actor),
      is_error = is_error, result_summary = Events.summary(summary) })
    call('DEL', key(actor, 'call'))
    actor.dispatched, actor.deaths = nil, 0
  end

  function Merging.assign_copy(actor, parent, isolation)
    actor.copy = parent and parent.copy
    if isolation then actor.copy, actor.parent_copy = actor.id, actor.copy end
    if isolation == 'worktree' then actor.unmerged = 'yes' end
  end

  -- Gives the result that has been waiting, and lets the next actor merge.
  function Merging.leave(actor)
    local run, stored = Run.of(actor), to_table(call('HGETALL', key(actor, 'result')))
    call('DEL', key(actor, 'result'))
    actor.merge, actor.in_turn = nil, nil
    if run.merger ~= actor.id then return stored end
    run.merger = nil
    while not run.merger do
      local id = call('LPOP', key(run, 'merges'))
      if not id then break end
      if not Actor.has_ended(Actor.get(id)) then begin_attempt(Actor.get(id)) end
    end
    return stored
  end

  function Merging.delays_completion(actor, result)
    local run = Run.of(actor)
    local must_commit = run.uncommitted and run.live == 1 and not run.ending
    if not actor.unmerged and not must_commit then return false end
    call('HSET', key(actor, 'result'), 'text', result.text, 'format', result.format)
    actor.in_turn = 'yes' -- so that mail waits
    if not actor.unmerged then
      actor.merge = 'committing'
      Actor.wake(actor)
    elseif run.merger then
      actor.merge = 'queued'
      call('RPUSH', key(run, 'merges'), actor.id)
      Actor.move(actor, 'blocked', { waiting_for = 'merge' })
    else
      begin_attempt(actor)
    end
    return true
  end

  -- Keeps a stop of `top` and its subtree, for the case that the merge does not land after all.
  function Merging.defers_stop(actor, top, status, reason)
    local is_under_way = actor.merge == 'landing' or actor.merge == 'committing'
    if not is_under_way or Workers.is_suspect(actor) then return false end
    actor.deferred_stop, actor.reason = actor == top and status or 'cancelled', reason
    return true
  end

  -- The actor's own worker has failed at it, and so may stop it.
  function Merging.give_up_landing(actor)
    if actor.merge then actor.merge = 'trying' end
  end

  -- An answer stands only with an empty mailbox. With mail, the actor takes another turn first.
  function Merging.yields_to_mail(actor)
    if actor.kind ~= 'agent' or not Mail.should_wake(actor) then return false end
    end_attempt(actor, 'Put off, since a message has come.', false)
    local answer = Merging.leave(actor)
    call('DEL', key(actor, 'answers'))
    if answer.format == 'text' then call('RPUSH', key(actor, 'answers'), answer.text) end
    Actor.wake(actor)
    return true
  end

  function Merging.succeed(actor, summary)
    end_attempt(actor, summary, false)
    actor.unmerged, actor.deferred_stop = nil, nil
    Life.complete(actor, Merging.leave(actor))
  end

  function Merging.try_again(actor, summary)
    end_attempt(actor, summary, true)
    actor.merge = 'trying'
    if actor.deferred_stop then
      Life.stop(actor, actor.deferred_stop, actor.reason)
    else
      begin_attempt(actor)
    end
  end

  -- `reason` is 'conflict' or 'verify'. Only an agent can do something about it.
  function Merging.refuse(actor, reason, summary, explanation)
    end_attempt(actor, summary, true)
    actor.merge_refusals = actor.merge_refusals + 1
    if actor.kind ~= 'agent' or actor.merge_refusals >= MOST_REFUSALS then
      call('SET', key(actor, 'said'), summary)
      Events.emit(actor, 'run_notice', { text = 'The work of ' .. actor.id .. ' was not merged ('
        .. reason .. '). To read it: agentd diff ' .. actor.id })
      Life.stop(actor, 'failed', reason)
      return
    end
    Merging.leave(actor)
    call('DEL', key(actor, 'answers'))
    Mail.notice(actor, reason, explanation .. ' This is refusal ' .. digits(actor.merge_refusals)
      .. ' of ' .. digits(MOST_REFUSALS) .. ', and at the last you fail.')
    Actor.wake(actor)
  end
end
