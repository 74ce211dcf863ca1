-- A run that has changed files has them saved, by some worker, before it pauses or completes.
-- Its life falls into numbered periods, each of which ends with a stop or with a crash.
-- agentd:saving maps each run that waits for this to the worker that does it, or to ''.

do
  local SAVING = 'agentd:saving'

  -- A call is about to change files. Gives the number of the period.
  function Saving.note_change(run)
    run.unsaved = 'yes'
    return run.period
  end

  -- The next change is preceded by a save, since the user may edit files meanwhile.
  function Saving.note_crash(run)
    if run.unsaved then run.period = run.period + 1 end
  end

  -- Whether the run has to wait before it stops. With no worker alive, `diff` saves later.
  function Saving.delays_stop(run)
    if run.unsaved then
      run.unsaved, run.period = nil, run.period + 1
      if Workers.any_alive() then
        run.saving = run.period
        call('HSET', SAVING, run.id, '')
        Workers.ring()
      end
    end
    return run.saving > 0
  end

  -- The saves that nobody does yet, which this worker now takes on.
  function Saving.claim()
    local claimed = {}
    for id, worker in pairs(to_table(call('HGETALL', SAVING))) do
      if worker == '' then
        call('HSET', SAVING, id, CLIENT) -- first, so that a damaged run is tried only once
        claimed[#claimed + 1] = { run = id, period = Run.get(id).saving - 1 }
      end
    end
    return claimed[1] and claimed
  end

  -- Puts back a save that the hash has lost, or whose worker nobody knows any more.
  function Saving.restore(run)
    if run.saving == 0 then return end
    local worker = call('HGET', SAVING, run.id)
    if not worker or not Workers.is_known(worker) then call('HSET', SAVING, run.id, '') end
  end

  function Saving.release_claims(lost_worker)
    for id, worker in pairs(to_table(call('HGETALL', SAVING))) do
      if worker == lost_worker then call('HSET', SAVING, id, '') end
    end
  end

  -- `changed_files` is a JSON array, or nil if the save failed.
  function Saving.finish(run, changed_files)
    if changed_files then call('SET', key(run, 'changed_files'), changed_files) end
    call('HDEL', SAVING, run.id)
    run.saving = 0
    Run.needs_review(run)
  end
end
