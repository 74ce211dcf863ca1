-- The hashes of actors and runs as Lua tables: read once in a batch, and written back at its end.
-- A number that is absent is 0. A flag is 'yes' or absent.

do
  local ZEROS = {
    ordinal = 0, created = 0, calls = 0, failures = 0, deaths = 0, length = 0, start = 0,
    unread_mail = 0, unread_results = 0, expected = 0, limit = 0, spent = 0, held = 0,
    unconfirmed = 0, queued = 0, hold = 0, hold_input = 0, hold_tokens = 0, hold_rate = 0,
    hold_size = 0, format = 0, seq = 0, messages = 0, actors = 0, live = 0, moving = 0, leased = 0,
    offered = 0, backlog = 0, tickets = 0, model_calls = 0, active_at = 0, stopped_at = 0,
    paused_at = 0, paused_ms = 0, period = 0, saving = 0,
  }
  local rows, stored, defaults = {}, {}, { __index = ZEROS }

  local function track(row_key, id, fields)
    local row = setmetatable({ key = row_key, id = id }, defaults)
    for name, value in pairs(fields) do
      fields[name] = ZEROS[name] and tonumber(value) or value
      row[name] = fields[name]
    end
    fields.key, fields.id = row_key, id
    rows[row_key], stored[row_key] = row, setmetatable(fields, defaults)
    return row
  end

  function Rows.get(kind, id)
    local row_key = 'agentd:' .. kind .. ':' .. id
    if rows[row_key] or string.find(id, ':') then
      return rows[row_key]
    end
    local flat = call('HGETALL', row_key)
    return flat[1] and track(row_key, id, to_table(flat))
  end

  function Rows.new(kind, id, fields)
    local row = track('agentd:' .. kind .. ':' .. id, id, {})
    for name, value in pairs(fields) do
      row[name] = value
    end
    return row
  end

  function Rows.forget(row_key)
    rows[row_key] = nil
  end

  function Rows.save()
    for row_key, row in pairs(rows) do
      local before, changed, removed = stored[row_key], {}, {}
      for name, value in pairs(row) do
        if value ~= before[name] and value ~= 0 then
          changed[#changed + 1] = name
          changed[#changed + 1] = ZEROS[name] and digits(value) or value
        end
      end
      for name in pairs(before) do
        if row[name] == nil or row[name] == 0 then
          removed[#removed + 1] = name
        end
      end
      if changed[1] then call('HSET', row_key, unpack(changed)) end
      if removed[1] then call('HDEL', row_key, unpack(removed)) end
    end
  end
end
