-- This is put before every script. It adds each command by which the script changes something to
-- the list `unsaved`, as a JSON array that has the same effect when it is run again.

local redis = (function(server)
  local READS = {}
  for name in string.gmatch([[EXISTS GET HEXISTS HGET HGETALL HMGET INFO LINDEX LRANGE PTTL PUBLISH
    SISMEMBER SMEMBERS TIME TYPE XLEN XPENDING XRANGE XREVRANGE ZCOUNT ZRANGE ZRANGEBYSCORE ZSCORE
    ]], '%u+') do
    READS[name] = true
  end

  local function recorded(run)
    return function(name, ...)
      local reply = run(name, ...)
      local has_done_nothing = not reply or (type(reply) == 'table' and reply.err)
      if not READS[name] and not has_done_nothing then
        local command = { name, ... }
        if name == 'XADD' then command[3] = reply end -- the id that the entry has been given
        server.call('RPUSH', 'unsaved', cjson.encode(command))
      end
      return reply
    end
  end

  return { call = recorded(server.call), pcall = recorded(server.pcall), sha1hex = server.sha1hex }
end)(redis)
