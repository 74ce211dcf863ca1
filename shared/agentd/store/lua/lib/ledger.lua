-- The hard cost cap, in nano-dollars. An actor with a limit of its own is an account.
-- actor.account is the nearest one at or above the actor, and account.above the next.
-- What a call wants is kept on its actor: hold_input for the prompt, hold_tokens at hold_rate.
-- Calls that do not fit beside the others queue at the account that is in their way. An account
-- with a queue always has a hold out, since the queue of one that has none is emptied at once.

do
  local FEWEST_TOKENS = 1024
  local changed = {}

  local function accounts_of(actor)
    local accounts, id = {}, actor.account
    while id do
      accounts[#accounts + 1] = Actor.get(id)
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
      amount = math.min(amount, measure(account))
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
  end

  function Ledger.leave_queue(actor)
    local account = Actor.get(actor.queued_at)
    account.queued, actor.queued_at, changed[account] = account.queued - 1, nil, true
    call('ZREM', key(account, 'queue'), actor.id)
  end

  -- The output tokens that the call can pay for: 0 if too few. If they are fewer than it wants,
  -- the outermost account that is short of money comes second.
  local function fit_tokens(actor)
    local tokens, fewest = actor.hold_tokens, math.min(FEWEST_TOKENS, actor.hold_tokens)
    local short_account
    for _, account in ipairs(accounts_of(actor)) do
      local room = left(account) - actor.hold_input
      if room < actor.hold_tokens * actor.hold_rate then
        local fit = room < 0 and 0 or math.floor(room / actor.hold_rate)
        if fit <= tokens or fit < fewest then
          tokens, short_account = math.min(tokens, fit), account
        end
      end
    end
    return tokens < fewest and 0 or tokens, short_account
  end

  -- The account at which a call with that many tokens has to wait, if there is one.
  -- `head_of` is the account whose queue the actor leads.
  local function blocking_account(actor, tokens, head_of)
    local accounts = accounts_of(actor)
    local wanted = actor.hold_input + actor.hold_tokens * actor.hold_rate
    for _, account in ipairs(accounts) do
      -- The holds that are out will mostly come back, so it is too early to shrink the call.
      if account.held > 0 and left(account) < wanted then return account end
    end
    if tokens == 0 then return nil end
    local amount, is_behind_others = actor.hold_input + tokens * actor.hold_rate, not head_of
    for _, account in ipairs(accounts) do
      local is_crowded = account.held > 0 and 2 * (account.held + amount) > left(account)
      if is_crowded or (is_behind_others and account.queued > 0) then return account end
      is_behind_others = is_behind_others or account == head_of
    end
  end

  local function take_hold(actor, tokens)
    actor.hold = actor.hold_input + tokens * actor.hold_rate
    actor.hold_tokens, actor.hold_state = tokens, 'reserved'
    for _, account in ipairs(accounts_of(actor)) do
      account.held = account.held + actor.hold
    end
  end

  -- The run's own limit blocks an actor, so that more money lets it go on. Any other fails it.
  function Ledger.stop(actor, account)
    if not account.above then return Actor.block(actor, { waiting_for = 'cost_limit' }) end
    Life.stop(actor, 'failed', 'cost_limit')
    return { released = true }
  end

  -- Takes the hold, or queues or stops the actor. No limit stops or shrinks a call on a mere
  -- bound of its prompt: the tokens are counted first.
  local function decide(actor, head_of)
    local tokens, short = fit_tokens(actor)
    local queue = blocking_account(actor, tokens, head_of)
    if queue then
      if queue ~= head_of then Actor.block(actor, { waiting_for = 'money', queue = queue }) end
      return 'queued'
    elseif short and not actor.hold_counted then
      return 'count'
    elseif tokens == 0 then
      Ledger.stop(actor, short)
      return 'stopped'
    end
    take_hold(actor, tokens)
    actor.short_account = short and short.id
    return 'held'
  end

  -- Replaces the actor's hold by what the call has cost, or may have cost.
  function Ledger.settle(actor, cost, unconfirmed)
    for _, account in ipairs(accounts_of(actor)) do
      account.held, account.spent = account.held - actor.hold, account.spent + cost
      account.unconfirmed, changed[account] = account.unconfirmed + unconfirmed, true
    end
    actor.hold, actor.hold_state, actor.hold_counted = 0, nil, nil
    actor.hold_input, actor.hold_tokens, actor.hold_rate, actor.hold_size = 0, 0, 0, 0
    Run.needs_review(Run.of(actor))
  end

  -- The holder vouches that its request was not sent, or was answered with an error.
  function Ledger.mark_unsent(actor)
    if actor.hold_state then actor.hold_state = 'reserved' end
  end

  -- Gives up a hold. If its request was sent, the outcome is unknown and it counts in full.
  function Ledger.abandon(actor)
    local unconfirmed = actor.hold_state == 'sent' and actor.hold or 0
    if actor.hold_state then Ledger.settle(actor, 0, unconfirmed) end
    Cache.release(actor)
    return unconfirmed
  end

  -- `worst_case` is {input, rate, max_tokens, counted, size}. A reservation serves any request
  -- up to its size. Gives 'held', 'count', 'queued' or 'stopped'.
  function Ledger.hold(actor, worst_case)
    local reserved = actor.hold_state == 'reserved'
    if actor.must_count and not worst_case.counted then return 'count' end
    if reserved and worst_case.size <= actor.hold_size then return 'held' end
    if reserved then Ledger.settle(actor, 0, 0) end
    actor.hold_input, actor.hold_tokens = worst_case.input, worst_case.max_tokens
    actor.hold_rate, actor.hold_size = worst_case.rate, worst_case.size
    actor.hold_counted, actor.must_count = worst_case.counted and 'yes' or nil, nil
    return decide(actor)
  end

  -- Looks again at the head of every queue whose account has changed.
  function Ledger.serve_queues()
    local account = next(changed)
    while account do
      while account.queued > 0 do
        local head = Actor.get(call('ZRANGE', key(account, 'queue'), 0, 0)[1])
        local verdict = decide(head, account)
        if head.queued_at == account.id and verdict == 'queued' then break end
        if verdict == 'count' then head.must_count = 'yes' end
        if verdict == 'count' or verdict == 'held' then Actor.wake(head) end
      end
      changed[account] = nil
      account = next(changed)
    end
  end
end
