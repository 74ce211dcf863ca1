-- The hard cost cap, in nano-dollars. An actor with a limit of its own is an account.
-- actor.account is the nearest one at or above the actor, and account.above the next.
-- What a call wants is kept on its actor: hold_input for the prompt, hold_tokens at hold_rate.
-- Calls that do not fit beside the others queue at the account that is in their way. An account
-- with a queue always has a hold out, since the queue of one that has none is emptied at once.

do
  -- Of what is left, so that lost calls cannot use it all up. A lone call may take everything,
  -- and so may batched calls, which no fault can lose.
  local MOST_HELD = 0.75
  local WORTH_COUNTING = 0.1 -- the part of a hold from which a rough bound of its prompt matters
  local WAIT_WORTH_A_NOTICE_MS = 3000
  local changed = {}

  local function accounts_of(actor)
    local accounts, id = {}, actor.account
    while id do
      accounts[#accounts + 1] = assert(Actor.get(id), 'an account is lost')
      id = accounts[#accounts].above
    end
    return accounts
  end

  local function left(account)
    return math.max(account.limit - account.spent - account.unconfirmed, 0)
  end

  local function least(actor, measure)
    local amount = math.huge
    for _, account in ipairs(accounts_of(actor)) do
      amount = math.min(amount, measure(account, actor))
    end
    return amount
  end

  function Ledger.left(actor)
    return least(actor, left)
  end

  function Ledger.limit(actor)
    return least(actor, function(account) return account.limit end)
  end

  function Ledger.set_limit(account, limit)
    account.limit, changed[account] = limit, true
  end

  function Ledger.join_queue(actor, account)
    local run = Run.of(actor)
    run.tickets, account.queued, actor.queued_at = run.tickets + 1, account.queued + 1, account.id
    call('ZADD', key(account, 'queue'), digits(run.tickets), actor.id)
    actor.queued_since = NOW
  end

  function Ledger.leave_queue(actor)
    local account = Actor.get(actor.queued_at)
    account.queued, actor.queued_at, changed[account] = account.queued - 1, nil, true
    actor.queued_since = 0
    call('ZREM', key(account, 'queue'), actor.id)
  end

  -- The output tokens that the call can have for that much money.
  local function tokens_for(actor, amount)
    local room = amount - actor.hold_input
    if room >= actor.hold_tokens * actor.hold_rate then return actor.hold_tokens end
    return room < 0 and 0 or math.floor(room / actor.hold_rate)
  end

  local function most_held(account, actor)
    return left(account) * (actor.hold_batched and 1 or MOST_HELD)
  end

  local function free(account, actor)
    return account.held == 0 and left(account) or most_held(account, actor) - account.held
  end

  -- What falls to each of the actors that may soon want a hold there.
  local function fair_share(account, actor)
    local parent = actor.parent and Actor.get(actor.parent)
    local callers = account.above and math.max(account.expected, account.queued)
      or Run.of(account).moving
    if parent and account ~= actor then callers = callers + parent.unlaunched end
    return callers > 1 and most_held(account, actor) / callers or left(account)
  end

  -- A cut-off would fail an actor whose own limit cannot pay for asking again.
  function Ledger.can_risk_a_cut_off(actor, tokens, input, rate)
    local with_a_retry = tokens * (1 + ReplyLengths.AFTER_A_CUT_OFF)
    return not actor.above or left(actor) >= 2 * input + with_a_retry * rate
  end

  -- The output tokens that the call gets now, and those that it needs. When money is short, it
  -- gets the larger of its fair share and what it needs, as far as that is free.
  local function fit_tokens(actor)
    local share = tokens_for(actor, least(actor, fair_share))
    local available = tokens_for(actor, least(actor, free))
    if math.min(share, available) == actor.hold_tokens then return share, share end
    local needed = math.min(ReplyLengths.needed(actor), actor.hold_tokens)
    if not Ledger.can_risk_a_cut_off(actor, needed, actor.hold_input, actor.hold_rate) then
      needed = actor.hold_tokens
    end
    return math.min(math.max(share, needed), available), needed
  end

  -- The account at which the call has to wait, if there is one. The holds that are out there will
  -- mostly come back. `head_of` is the account whose queue the actor leads.
  local function blocking_account(actor, needed, head_of)
    local accounts, is_behind_others = accounts_of(actor), not head_of
    for _, account in ipairs(accounts) do
      if account.held == 0 then needed = math.min(needed, tokens_for(actor, left(account))) end
    end
    for _, account in ipairs(accounts) do
      local is_crowded = account.held > 0
        and free(account, actor) < actor.hold_input + needed * actor.hold_rate
      if is_crowded or (is_behind_others and account.queued > 0) then return account end
      is_behind_others = is_behind_others or account == head_of
    end
  end

  -- The outermost account that cannot pay for the smallest call worth sending, if there is one.
  local function exhausted_account(actor)
    local fewest, exhausted = math.min(ReplyLengths.fewest(actor), actor.hold_tokens), nil
    for _, account in ipairs(accounts_of(actor)) do
      if tokens_for(actor, left(account)) < fewest then exhausted = account end
    end
    return exhausted
  end

  local function take_hold(actor, tokens)
    actor.hold = actor.hold_input + tokens * actor.hold_rate
    actor.hold_tokens, actor.hold_state = tokens, 'reserved'
    for _, account in ipairs(accounts_of(actor)) do
      account.held = account.held + actor.hold
    end
  end

  -- The run's own limit blocks an actor, so that more money lets it go on. Any other fails it.
  local function stop(actor, account)
    if account.above then
      Life.stop(actor, 'failed', 'cost_limit')
    else
      Outage.pass_on(actor, 0)
      Actor.block(actor, { waiting_for = 'cost_limit' })
    end
  end

  -- Takes the hold, or queues or stops the actor. A call gets less than it needs only from a limit
  -- itself, and never on a mere bound of its prompt: the tokens are counted first.
  local function decide(actor, head_of, is_rough)
    local tokens, needed = fit_tokens(actor)
    local is_large = actor.hold_input > WORTH_COUNTING * math.max(tokens, needed) * actor.hold_rate
    if is_rough and is_large and tokens < actor.hold_tokens then return 'refine' end
    local queue = blocking_account(actor, needed, head_of)
    if queue then
      if queue ~= head_of then Actor.block(actor, { waiting_for = 'money', queue = queue }) end
      return 'queued'
    end
    if tokens < needed and not actor.hold_counted then return 'count' end
    local exhausted = tokens < needed and exhausted_account(actor)
    if exhausted then
      stop(actor, exhausted)
      return 'stopped'
    end
    take_hold(actor, tokens)
    return 'held'
  end

  local function reduce_hold(actor, amount)
    for _, account in ipairs(accounts_of(actor)) do
      account.held, changed[account] = account.held - amount, true
    end
    actor.hold = actor.hold - amount
    Run.needs_review(Run.of(actor))
  end

  -- What the prompt really costs replaces its bound.
  function Ledger.confirm_input(actor, input)
    if input >= actor.hold_input then return end
    reduce_hold(actor, actor.hold_input - input)
    actor.hold_input = input
  end

  -- Replaces the actor's hold by what the call has cost, or may have cost. A lost call is no fault
  -- of a step or a child, so it counts against the run's limit alone.
  function Ledger.settle(actor, cost, unconfirmed)
    reduce_hold(actor, actor.hold)
    for _, account in ipairs(accounts_of(actor)) do
      account.spent = account.spent + cost
      if not account.above then account.unconfirmed = account.unconfirmed + unconfirmed end
    end
    if actor.hold_batched then call('DEL', key(actor, 'batched')) end
    actor.hold_state, actor.hold_counted, actor.hold_batched = nil, nil, nil
    actor.hold_input, actor.hold_tokens, actor.hold_rate, actor.hold_size = 0, 0, 0, 0
  end

  -- The holder vouches that its request was not sent.
  function Ledger.mark_unsent(actor)
    if actor.hold_state == 'sent' then actor.hold_state = 'reserved' end
  end

  -- Gives up a hold. If its request was sent, the outcome is unknown and it counts in full.
  function Ledger.abandon(actor)
    local was_sent = actor.hold_state == 'sent'
      or (actor.hold_state == 'batched' and Batches.leave(actor))
    local unconfirmed = was_sent and actor.hold or 0
    if actor.hold_state then Ledger.settle(actor, 0, unconfirmed) end
    Cache.release(actor)
    if Actor.has_ended(actor) then Outage.pass_on(actor, 0) end
    return unconfirmed
  end

  -- `worst_case` is {input, rate, max_tokens, size, counted, rough, batched}. A reservation serves
  -- any request up to its size. Gives 'held', 'queued', 'stopped', or that the prompt's tokens have
  -- to be counted first ('count'), or had better be ('refine').
  function Ledger.hold(actor, worst_case)
    local reserved = actor.hold_state == 'reserved'
    if actor.must_count and not worst_case.counted then return 'count' end
    local fits = worst_case.size <= actor.hold_size and actor.hold_tokens <= worst_case.max_tokens
    local batched = worst_case.batched and 'yes' or nil
    if reserved and fits and batched == actor.hold_batched then return 'held' end
    if reserved then Ledger.settle(actor, 0, 0) end
    actor.hold_input, actor.hold_tokens = worst_case.input, worst_case.max_tokens
    actor.hold_rate, actor.hold_size = worst_case.rate, worst_case.size
    actor.hold_counted, actor.must_count = worst_case.counted and 'yes' or nil, nil
    actor.hold_batched = batched
    return decide(actor, nil, worst_case.rough)
  end

  -- The actor's hold will not settle for now, so the calls that queue behind it wait as it does.
  function Ledger.block_queues(actor, why)
    for _, account in ipairs(accounts_of(actor)) do
      local queued = account.queued > 0 and call('ZRANGE', key(account, 'queue'), 0, -1)
      for _, id in ipairs(queued or {}) do Actor.block(Actor.get(id), why) end
    end
  end

  -- Tells the user, once, that calls wait for the run's own limit.
  local function note_wait(actor, root)
    local run = Run.of(root)
    if actor.queued_since == 0 or run.queued_ms >= WAIT_WORTH_A_NOTICE_MS then return end
    run.queued_ms = run.queued_ms + NOW - actor.queued_since
    if run.queued_ms >= WAIT_WORTH_A_NOTICE_MS then
      local text = 'Calls are waiting for budget. A higher --cost-limit would make this run faster.'
      Events.emit(root, 'run_notice', { text = text })
    end
  end

  -- Looks again at the head of every queue whose account has changed.
  function Ledger.serve_queues()
    local account = next(changed)
    while account do
      while account.queued > 0 do
        local head = Actor.get(call('ZRANGE', key(account, 'queue'), 0, 0)[1])
        assert(head.queued_at == account.id, 'a queue has an actor that is not in it')
        local verdict = decide(head, account)
        if head.queued_at == account.id and verdict == 'queued' then break end
        if verdict == 'held' and not account.above then note_wait(head, account) end
        if verdict == 'count' then head.must_count = 'yes' end
        if verdict == 'count' or verdict == 'held' then Actor.wake(head) end
      end
      changed[account] = nil
      account = next(changed)
    end
  end
end
