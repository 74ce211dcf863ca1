-- The prompt cache can be read only once the reply that wrote it has begun. So of the calls that
-- share a cold prefix one leads, and the rest wait for its reply or for a deadline.

do
  local PATIENCE_MS, WARM_MS = 15000, 270000

  local function prefix_key(prefix)
    return 'agentd:prefix:' .. prefix
  end

  -- An actor waits once: when its alarm or the leader wakes it, it goes whatever has happened.
  function Cache.makes_wait(actor, prefix)
    local leader = not actor.followed and call('GET', prefix_key(prefix))
    if not leader or leader == 'warm' or leader == actor.id then return false end
    actor.followed = 'yes'
    call('RPUSH', key(Actor.get(leader), 'followers'), actor.id)
    return true
  end

  function Cache.lead(actor, prefix)
    actor.followed = nil
    if actor.leads then return true end
    if not call('SET', prefix_key(prefix), actor.id, 'NX', 'PX', PATIENCE_MS) then return false end
    call('SADD', key(Run.of(actor), 'prefixes'), prefix_key(prefix))
    actor.leads = prefix
    return true
  end

  -- If the leader's reply never began, its followers choose a new leader.
  function Cache.release(actor, warm)
    if not actor.leads then return end
    if warm then
      call('SET', prefix_key(actor.leads), 'warm', 'PX', WARM_MS)
    else
      call('DEL', prefix_key(actor.leads))
    end
    actor.leads = nil
    for _, id in ipairs(call('LRANGE', key(actor, 'followers'), 0, -1)) do
      local follower = Actor.get(id)
      if follower and follower.waiting_for == 'cache' then
        follower.followed = warm and 'yes' or nil
        Actor.wake(follower)
      end
    end
    call('DEL', key(actor, 'followers'))
  end

  Cache.PATIENCE_MS = PATIENCE_MS
end
