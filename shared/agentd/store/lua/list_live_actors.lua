-- Lists a run's actors that have not ended. It only reads, and is no part of the transitions.
--   ARGV: the run's id.
--   Reply: [id, state, what it waits for or ''] for each, in the order of their creation.
-- SORT_RO would do this too, but a user without the @dangerous commands may not run it.

local ENDED = { completed = true, failed = true, cancelled = true }

local live = {}
for _, id in ipairs(redis.call('LRANGE', 'agentd:run:' .. ARGV[1] .. ':actors', 0, -1)) do
  local row = redis.call('HMGET', 'agentd:actor:' .. id, 'state', 'waiting_for')
  local state, waiting_for = row[1], row[2]
  if state and not ENDED[state] then live[#live + 1] = { id, state, waiting_for or '' } end
end
return live
