-- The hard cost cap, in nano-dollars. An actor with a limit of its own is an account.
-- actor.account is the nearest one at or above the actor, and account.above the next.
-- What a call wants is kept on its actor: hold_input for the prompt, hold_tokens at hold_rate.
-- Calls that do not fit beside the others queue at the account that is in their way. An account
-- with a queue always has a hold out, since Ledger.serve empties the queue of one that has none.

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

  -- Gives the account to wait at; or else the output tokens that fit and, if they are fewer than
  -- wanted, the outermost account to blame. `head_of` is the queue that the actor leads.
  local function judge(actor, head_of)
    local accounts, rate = accounts_of(actor), actor.hold_rate
    local tokens, fewest, short = actor.hold_tokens, math.min(FEWEST_TOKENS, actor.hold_tokens), nil
    for _, account in ipairs(accounts) do
      local room = left(account) - actor.hold_input
      if room < actor.hold_tokens * rate then
        if account.held > 0 then return account end
        local fit = room < 0 and 0 or math.floor(room / rate)
        if fit <= tokens or fit < fewest then tokens, short = math.min(tokens, fit), account end
      end
    end
    if tokens < fewest then return nil, 0, short end
    local amount, behind_others = actor.hold_input + tokens * rate, not head_of
    for _, account in ipairs(accounts) do
      local crowded = account.held > 0 and 2 * (account.held + amount) > left(account)
      if crowded or (behind_others and account.queued > 0) then return account end
      behind_others = behind_others or account == head_of
    end
    return nil, tokens, short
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
    local queue, tokens, short = judge(actor, head_of)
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
    Run.touch(Run.of(actor))
  end

  -- The holder vouches that its request was not sent, or was answered with an error.
  function Ledger.recall(actor)
    if actor.hold_state then actor.hold_state = 'reserved' end
  end

  -- Gives up a hold. If its request was sent, the outcome is unknown and it counts in full.
  function Ledger.abandon(actor)
    local unconfirmed = actor.hold_state == 'sent' and actor.hold or 0
    if actor.hold_state then Ledger.settle(actor, 0, unconfirmed) end
    Cache.release(actor)
    return unconfirmed
  end

  -- `want` is {input, rate, max_tokens, counted, size}. A reservation serves any request up to
  -- its size. Gives 'held', 'count', 'queued' or 'stopped'.
  function Ledger.hold(actor, want)
    local reserved = actor.hold_state == 'reserved'
    if actor.must_count and not want.counted then return 'count' end
    if reserved and want.size <= actor.hold_size then return 'held' end
    if reserved then Ledger.settle(actor, 0, 0) end
    actor.hold_input, actor.hold_tokens = want.input, want.max_tokens
    actor.hold_rate, actor.hold_size = want.rate, want.size
    actor.hold_counted, actor.must_count = want.counted and 'yes' or nil, nil
    return decide(actor)
  end

  -- Looks again at the head of every queue whose account has changed.
  function Ledger.serve()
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
