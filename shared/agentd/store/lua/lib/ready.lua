-- The ready stream. A run has only a few entries waiting on it, and the rest in its own backlog,
-- so runs take turns: a large fan-out cannot keep a small run waiting.
-- Actors suspected of killing their workers wait on a stream of their own.

do
  local GROUP, SHARE = 'workers', 32
  local untaken = 0
  Ready.STREAM, Ready.SUSPECTS = 'agentd:ready', 'agentd:suspects'

  local function offer(actor, run)
    actor.stream = Workers.is_suspect(actor) and Ready.SUSPECTS or Ready.STREAM
    actor.entry = call('XADD', actor.stream, '*', 'actor', actor.id)
    run.offered, untaken = run.offered + 1, untaken + 1
  end

  local function has_room(run)
    return Run.is_active(run) and run.offered < SHARE
  end

  function Ready.push(actor)
    local run = Run.of(actor)
    if run.backlog == 0 and has_room(run) then
      offer(actor, run)
    else
      run.backlog = call('RPUSH', key(run, 'backlog'), actor.id)
    end
  end

  function Ready.refill(run)
    while run.backlog > 0 and has_room(run) do
      local actor = Actor.get(call('LPOP', key(run, 'backlog')))
      run.backlog = run.backlog - 1
      if actor.state == 'ready' then offer(actor, run) end
    end
  end

  local function delete(stream, entry)
    call('XACK', stream, GROUP, entry)
    call('XDEL', stream, entry)
  end

  function Ready.remove(actor)
    local run = Run.of(actor)
    if actor.state == 'ready' then run.offered = run.offered - 1 end
    delete(actor.stream, actor.entry)
    actor.stream, actor.entry = nil, nil
  end

  function Ready.open()
    for _, stream in ipairs({ Ready.STREAM, Ready.SUSPECTS }) do
      redis.pcall('XGROUP', 'CREATE', stream, GROUP, '0', 'MKSTREAM')
    end
  end

  -- The actor that a stream's entry stands for. An entry that stands for none is deleted.
  local function actor_at(stream, entry)
    local ok, actor = pcall(Actor.get, entry[2][2])
    if ok and actor and actor.run and actor.entry == entry[1] then return actor end
    delete(stream, entry[1])
  end

  -- The next actors on a stream. Their entries stay pending under this worker's name.
  function Ready.read(stream, count)
    local actors = {}
    local read = redis.pcall('XREADGROUP', 'GROUP', GROUP, CLIENT, 'COUNT', digits(count),
      'STREAMS', stream, '>')
    if read and read.err then Keys.discard_mistyped_shared() end -- which also makes the group
    for _, entry in ipairs(read and read[1] and read[1][2] or {}) do
      actors[#actors + 1] = actor_at(stream, entry)
    end
    untaken = untaken - #actors
    return actors
  end

  -- Deletes the entries of actors whose rows no longer say where those are.
  function Ready.remove_strays(is_stray)
    for _, stream in ipairs({ Ready.STREAM, Ready.SUSPECTS }) do
      for _, entry in ipairs(call('XRANGE', stream, '-', '+')) do
        if is_stray[entry[2][2]] then delete(stream, entry[1]) end
      end
    end
  end

  -- Whether a ready actor's entry is still there, and has not been handed out.
  function Ready.is_waiting(actor)
    local stream, entry = actor.stream, actor.entry
    return call('XRANGE', stream, entry, entry)[1]
      and not redis.pcall('XPENDING', stream, GROUP, entry, entry, '1')[1]
  end

  -- Ends a worker's membership, and gives the actors that it still held.
  function Ready.remove_worker(worker)
    local actors = {}
    Ready.open()
    for _, stream in ipairs({ Ready.STREAM, Ready.SUSPECTS }) do
      for _, pending in ipairs(call('XPENDING', stream, GROUP, '-', '+', '1000000', worker)) do
        local entry = call('XRANGE', stream, pending[1], pending[1])[1]
        actors[#actors + 1] = entry and actor_at(stream, entry)
      end
      call('XGROUP', 'DELCONSUMER', stream, GROUP, worker)
    end
    return actors
  end

  function Ready.has_untaken()
    return untaken > 0
  end
end
