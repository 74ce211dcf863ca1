-- Runs a client's batch of transitions, in order.
--   ARGV: the client's name, the batch's number, and a JSON array of [name, arguments].
--   Reply: a JSON array with one {ok, needs_replica}, {refused, detail} or {error} for each.
--          The first also has {lost_writes}, if a failover has lost earlier batches.
-- The reply is kept as a receipt, so a batch that is sent twice runs once.

local RECEIPT, RECEIPT_MS = 'agentd:receipt:' .. CLIENT, 86400000
-- These lead to free memory, so they run also when Redis is full.
local MAKES_ROOM =
  { purge = true, remove_run = true, mark_mirrored = true, cancel_by_human = true, leave = true }

local receipt = redis.pcall('HMGET', RECEIPT, 'batch', 'reply')
if receipt.err then call('DEL', RECEIPT) end
local last_batch = tonumber(receipt[1] or 0) or 0
if last_batch >= tonumber(BATCH) then return receipt[2] end

local makes_room = true
for _, posted in ipairs(all_posted) do
  makes_room = makes_room and MAKES_ROOM[posted[1]]
end

-- If Redis is full or cannot write, the first write fails, and nothing has changed.
-- A full Redis allows a deletion, though, and then lets the script finish.
if makes_room then call('HDEL', RECEIPT, 'reply') end
call('HSET', RECEIPT, 'batch', BATCH, 'reply', '')

local stored_format = tonumber(redis.pcall('GET', 'agentd:format') or FORMAT) or FORMAT

local function run_transition(name, args)
  if stored_format > FORMAT then refuse('newer_format', digits(stored_format)) end
  local reply = transitions[name](args)
  Run.review_all()
  return reply
end

local function reply_to(name, args)
  local ok, reply = pcall(run_transition, name, args)
  local needs_replica = Replicas.take_requirement() or nil
  if ok then return { ok = reply or null, needs_replica = needs_replica } end
  if type(reply) == 'table' and reply.refused then return reply end
  Damage.contain(Damage.run_named_by(args), reply)
  return { error = Damage.describe(reply) }
end

-- A gap means that a failover lost writes, so a worker cannot know which leases it holds.
local lost_writes = last_batch + 1 < tonumber(BATCH)
if lost_writes then
  call('HSET', RECEIPT, 'unbroken_since', BATCH)
  Damage.guard(nil, Workers.remove, CLIENT)
end

local replies = {}
for i, posted in ipairs(all_posted) do
  replies[i] = reply_to(posted[1], posted[2])
end
replies[1].lost_writes = lost_writes or nil
Rows.save()
Workers.send_ring()

local reply = quote(replies)
call('HSET', RECEIPT, 'reply', reply)
call('PEXPIRE', RECEIPT, RECEIPT_MS)
return reply
