-- The prompt cache can be read only once the reply that wrote it has begun. So of the calls that
-- share a cold prefix one leads, and the rest wait for its reply or for a deadline.

do
  local WARM_MS = 270000
  Cache.PATIENCE_MS = 15000

  local function keys_of(prefix)
    return 'agentd:prefix:' .. prefix, 'agentd:prefix:' .. prefix .. ':followers'
  end

  -- An actor waits once: when its alarm or the leader wakes it, it goes whatever has happened.
  function Cache.makes_wait(actor, prefix)
    local state, followers = keys_of(prefix)
    local leader = not actor.followed and call('GET', state)
    if not leader or leader == 'warm' or leader == actor.id then return false end
    actor.followed = 'yes'
    call('RPUSH', followers, actor.id)
    call('PEXPIRE', followers, Cache.PATIENCE_MS)
    return true
  end

  function Cache.lead(actor, prefix)
    actor.followed = nil
    if actor.leads then return true end
    local state = keys_of(prefix)
    if not call('SET', state, actor.id, 'NX', 'PX', Cache.PATIENCE_MS) then return false end
    call('SADD', key(Run.of(actor), 'prefixes'), state)
    actor.leads = prefix
    return true
  end

  -- If the leader's reply never began, the next follower leads, and the others go on waiting.
  function Cache.release(actor, warm)
    if not actor.leads then return end
    local state, followers = keys_of(actor.leads)
    actor.leads = nil
    if warm then call('SET', state, 'warm', 'PX', WARM_MS) else call('DEL', state) end
    local id = call('LPOP', followers)
    while id do
      local follower = Actor.get(id)
      if follower and follower.waiting_for == 'cache' then
        Actor.wake(follower)
        if not warm then return end
      end
      id = call('LPOP', followers)
    end
  end
end
