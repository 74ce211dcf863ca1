-- Runs a client's batch of transitions, in order.
--   ARGV: the client's name, the batch's number, and a JSON array of [name, arguments].
--   Reply: a JSON array with one {ok}, {refused, detail} or {error} for each.
-- The reply is kept as a receipt, so a batch that is sent twice runs once.

local RECEIPT, RECEIPT_MS = 'agentd:receipt:' .. CLIENT, 86400000

local receipt = call('HMGET', RECEIPT, 'batch', 'reply')
local last_batch = tonumber(receipt[1] or 0)
if last_batch >= tonumber(BATCH) then return receipt[2] end

-- If Redis is full or cannot write, it is this first write that fails, and nothing has changed.
call('HSET', RECEIPT, 'batch', BATCH, 'reply', '')

local stored_format = tonumber(call('GET', 'agentd:format') or FORMAT)

local function run_transition(name, args)
  if stored_format > FORMAT then refuse('newer_format', digits(stored_format)) end
  local reply = transitions[name](args)
  Run.review_all()
  return reply
end

-- A gap means that a failover lost writes, so the worker cannot know which leases it holds.
if last_batch + 1 < tonumber(BATCH) then Workers.remove(CLIENT) end

local replies = {}
for _, posted in ipairs(cjson.decode(ARGV[3])) do
  local ok, reply = pcall(run_transition, posted[1], posted[2])
  if ok then
    replies[#replies + 1] = { ok = reply or null }
  elseif type(reply) == 'table' and reply.refused then
    replies[#replies + 1] = reply
  else
    replies[#replies + 1] = { error = tostring(type(reply) == 'table' and reply.err or reply) }
  end
end
Rows.save()
Workers.send_ring()

local reply = quote(replies)
call('HSET', RECEIPT, 'reply', reply)
call('PEXPIRE', RECEIPT, RECEIPT_MS)
return reply
