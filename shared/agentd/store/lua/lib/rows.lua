-- The hashes of actors and runs as Lua tables: read once in a batch, and written back at its end.
-- fields.lua lists their fields.

do
  local rows, stored, metatables = {}, {}, {}

  -- An absent number reads as 0, and a field that fields.lua does not list is an error.
  for kind, types in pairs(FIELDS) do
    metatables[kind] = {
      __index = function(_, name)
        if types[name] == NUMBER then return 0 end
        if not types[name] then error('no such field: ' .. kind .. '.' .. name) end
      end,
    }
  end

  local function track(kind, id, fields)
    local row_key, types = 'agentd:' .. kind .. ':' .. id, FIELDS[kind]
    local row = setmetatable({ key = row_key, id = id }, metatables[kind])
    for name, value in pairs(fields) do
      fields[name] = types[name] == NUMBER and (tonumber(value) or error('not a number')) or value
      row[name] = fields[name]
    end
    fields.key, fields.id = row_key, id
    rows[row_key], stored[row_key] = row, fields
    return row
  end

  function Rows.get(kind, id)
    local row_key = 'agentd:' .. kind .. ':' .. id
    if rows[row_key] or string.find(id, ':') then
      return rows[row_key]
    end
    local flat = call('HGETALL', row_key)
    return flat[1] and track(kind, id, to_table(flat))
  end

  function Rows.new(kind, id, fields)
    local row = track(kind, id, {})
    for name, value in pairs(fields) do
      row[name] = value
    end
    return row
  end

  -- What can be read of a damaged row, which may be nothing.
  function Rows.salvage(kind, id)
    local row_key = 'agentd:' .. kind .. ':' .. id
    if rows[row_key] then return rows[row_key] end
    local fields = to_table(redis.pcall('HGETALL', row_key))
    for name, value in pairs(fields) do
      if FIELDS[kind][name] == NUMBER and not tonumber(value) then fields[name] = nil end
    end
    call('DEL', row_key)
    if next(fields) then call('HSET', row_key, unpack(to_list(fields))) end
    return track(kind, id, fields)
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
          changed[#changed + 1] = type(value) == 'number' and digits(value) or tostring(value)
        end
      end
      for name in pairs(before) do
        if (rawget(row, name) or 0) == 0 then
          removed[#removed + 1] = name
        end
      end
      if changed[1] then call('HSET', row_key, unpack(changed)) end
      if removed[1] then call('HDEL', row_key, unpack(removed)) end
    end
  end
end
