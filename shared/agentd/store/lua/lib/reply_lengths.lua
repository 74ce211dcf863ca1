-- How many tokens a call is likely to need, judged by its siblings' replies and its own.
-- The items of a workflow's step are siblings, and so are the children of an agent.

do
  local MARGIN = 1.5
  -- The first replies to come back are the shortest, so it takes several to judge by.
  local REPLIES_TO_TRUST, TOKENS_UNTIL_THEN = 8, 4096
  -- With each reply the longest one fades, so that an outlier does not slow the rest of a job.
  local FADING = 0.99
  ReplyLengths.FEWEST, ReplyLengths.AFTER_A_CUT_OFF = 1024, 4

  local function siblings_of(actor)
    local parent = actor.parent and Actor.get(actor.parent)
    local group = parent and parent.kind ~= 'agent' and 'step ' .. actor.name
      or actor.parent or 'root'
    local lengths = key(Run.of(actor), 'reply_lengths')
    local count, longest = string.match(call('HGET', lengths, group) or '0 0', '(%d+) (%d+)')
    return { key = lengths, group = group, count = tonumber(count), longest = tonumber(longest) }
  end

  function ReplyLengths.note(actor, tokens)
    local siblings = siblings_of(actor)
    local longest = math.max(tokens, math.floor(siblings.longest * FADING))
    call('HSET', siblings.key, siblings.group, digits(siblings.count + 1) .. ' ' .. digits(longest))
    actor.longest_reply = math.max(tokens, math.floor(actor.longest_reply * FADING))
  end

  function ReplyLengths.needed(actor)
    local siblings = siblings_of(actor)
    return math.max(
      siblings.count < REPLIES_TO_TRUST and TOKENS_UNTIL_THEN or ReplyLengths.FEWEST,
      math.ceil(MARGIN * math.max(siblings.longest, actor.longest_reply)),
      ReplyLengths.AFTER_A_CUT_OFF * actor.cut_off_at)
  end

  -- With fewer tokens than these, the call is not worth sending.
  function ReplyLengths.fewest(actor)
    return math.max(ReplyLengths.FEWEST, actor.cut_off_at + 1)
  end
end
