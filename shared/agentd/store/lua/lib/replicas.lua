-- A failover must not forget that a call or a command has begun. So the reply of a transition that
-- lets one begin is marked, and store/replicas.py holds it back until a replica has acknowledged.

do
  local is_required, is_listed = false, nil

  function Replicas.require_acknowledgement()
    is_required = true
  end

  -- Whether the transition that has just run needs it. To a user without INFO, none is listed.
  function Replicas.take_requirement()
    if not is_required then return false end
    is_required = false
    if is_listed == nil then
      local info = redis.pcall('INFO', 'replication')
      is_listed = type(info) == 'string' and string.find(info, 'connected_slaves:[1-9]') ~= nil
    end
    return is_listed
  end
end
