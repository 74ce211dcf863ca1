-- This file, fields.lua, lib/, transitions/ and dispatch.lua are joined into one program, in that
-- order. Each file of lib/ fills a table with its own name, such as `Ledger`.
-- A transition checks everything before its first write, since Redis does not roll back.
-- Payloads, records and settings are opaque text here: cjson would turn [] into {} and round.

local transitions = {}

local call, quote, null = redis.call, cjson.encode, cjson.null
local CLIENT, BATCH = ARGV[1], ARGV[2]
local HUMAN, RUNTIME = 'human', 'runtime'
local clock = call('TIME')
local NOW = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- Ends a transition that has written nothing. The store turns the code into an error.
local function refuse(code, detail)
  error({ refused = code, detail = detail })
end

-- All the digits of a whole number: tostring keeps only 14.
local function digits(number)
  return number == 0 and '0' or string.format('%.0f', number)
end

local function usd(nanos)
  return string.format('%.9f', nanos / 1e9)
end

-- A value is {text, format}: plain text for redis-cli, or JSON.
local function plain(text)
  return { text = text, format = 'text' }
end

local function literal(value)
  return value.format == 'json' and value.text or quote(value.text)
end

-- A JSON object of `fields`, and of `raw` fields that are JSON already.
local function object(fields, raw)
  local parts = next(fields) and { string.sub(quote(fields), 2, -2) } or {}
  for name, json in pairs(raw or {}) do
    parts[#parts + 1] = '"' .. name .. '":' .. json
  end
  return '{' .. table.concat(parts, ',') .. '}'
end

local function array(items)
  return '[' .. table.concat(items, ',') .. ']'
end

local function to_table(flat)
  local fields = {}
  for i = 1, #flat, 2 do
    fields[flat[i]] = flat[i + 1]
  end
  return fields
end

local function to_list(fields)
  local flat = {}
  for name, value in pairs(fields) do
    flat[#flat + 1] = name
    flat[#flat + 1] = value
  end
  return flat
end

local function key(row, part)
  return row.key .. ':' .. part
end

-- Wraps a transition that only the holder of the actor's lease may make.
local function fenced(transition)
  return function(args)
    local actor = Actor.get(args.actor)
    if not actor or actor.lease ~= args.lease then refuse('fenced') end
    assert(actor.state == 'running', 'a leased actor has lost its state')
    return transition(actor, args)
  end
end

-- Redis runs the whole program for each batch, and defining a function takes time. So a library
-- is filled when it is first used, and only the transitions that are posted are defined.
local function on_first_use(library, fill)
  setmetatable(library, {
    __index = function(_, name)
      setmetatable(library, nil)
      fill()
      return library[name]
    end,
  })
end

local all_posted, is_posted = cjson.decode(ARGV[3]), {}
for _, posted in ipairs(all_posted) do
  is_posted[posted[1]] = true
end
