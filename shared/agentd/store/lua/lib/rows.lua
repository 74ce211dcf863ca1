-- The hashes of actors and runs as Lua tables: read once in a batch, and written back at its end.
-- A number that is absent is 0. A flag is 'yes' or absent.

do
  local ZEROS = {}
  for name in string.gmatch([[
    ordinal created calls failures deaths length start unread_mail unread_results expected
    limit spent held unconfirmed queued hold hold_input hold_tokens hold_rate hold_size
    format seq messages actors live moving leased offered backlog tickets model_calls
    active_at stopped_at paused_at paused_ms
  ]], '%S+') do
    ZEROS[name] = 0
  end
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
