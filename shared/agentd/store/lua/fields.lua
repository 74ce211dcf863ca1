-- Every field of an actor's, a run's and a batch's hash.
-- Their names are part of the stored format.
-- An absent number is 0. A flag is 'yes' or absent. Money is in nano-dollars, and times in ms.

local TEXT, NUMBER, FLAG = 'text', 'number', 'flag'

local FIELDS = {}

FIELDS.actor = {
  -- Who it is
  run = TEXT,
  name = TEXT,
  kind = TEXT, -- agent, workflow, shell or program
  parent = TEXT,
  customer = TEXT,
  ordinal = NUMBER, -- its place among the run's actors, by creation
  created = NUMBER, -- its children
  unlaunched = NUMBER, -- the children that a workflow is about to create
  failed_items = NUMBER, -- of a workflow: those that it has reported to its run
  behavior = TEXT, -- a digest of the behavior that its last turn had

  -- Where it stands
  state = TEXT,
  waiting_for = TEXT, -- while it sleeps or is blocked
  detail = TEXT, -- of what it waits for, if that is a person
  listed = TEXT, -- the run's set that it is in: 'idle' or 'stuck'
  alarm = FLAG, -- a timer will end its waiting
  reason = TEXT, -- why it failed or was cancelled
  stream = TEXT, -- the ready stream that it is on, and its entry there
  entry = TEXT,
  worker = TEXT, -- the holder of its lease, and the lease's token
  lease = TEXT,
  deaths = NUMBER, -- of its workers, since it last made progress
  timeout_ms = NUMBER, -- its own timeout, until that starts
  timeout_waits = FLAG, -- a timeout at or above it may not have started

  -- Its history and its turn
  length = NUMBER,
  start = NUMBER, -- the first record that still matters
  calls = NUMBER, -- model calls in its life
  failures = NUMBER, -- calls in a row that brought no reply
  in_turn = FLAG,
  resumed = FLAG, -- it was leased in the middle of a turn, and has not said so yet
  became = FLAG, -- it has called `become` in this turn
  forget = FLAG, -- and asked to forget its conversation
  asked = FLAG, -- it has sent to `human`, who has not answered
  spoken_to = FLAG, -- it has read a message from `human` in this turn
  asks_about = TEXT, -- the call that waits for approval
  dispatched = TEXT, -- the call that has been handed to a runner
  awaits = TEXT, -- the call of a Python function that it last waited for

  -- Its counterpart in an earlier run, as in lib/reuse.lua
  counterpart = TEXT,
  reusing = FLAG, -- it has been told the same so far
  reused = NUMBER, -- replies that it has copied

  -- Its private copy, as in lib/merging.lua
  copy = TEXT, -- the nearest isolated actor at or above it, in whose copy it works
  parent_copy = TEXT, -- if it is isolated itself: its parent's `copy`
  unmerged = FLAG, -- its copy has to merge before it completes
  merge = TEXT, -- how far that has come
  merge_attempts = NUMBER,
  merge_refusals = NUMBER, -- for a conflict or a failed `verify`
  deferred_stop = TEXT, -- the status of a stop that came while its merge was landing

  -- Its mail
  unread_mail = NUMBER,
  unread_urgent = NUMBER, -- those of the unread mail that may join a turn
  unread_results = NUMBER,
  expected = NUMBER, -- results that are still to come
  wakes_on_any = FLAG,
  drained = FLAG, -- its last message was a `drained` notice

  -- Its account, if it has a cost limit of its own
  limit = NUMBER,
  spent = NUMBER,
  unconfirmed = NUMBER,
  held = NUMBER,
  queued = NUMBER, -- calls that wait here for money
  above = TEXT, -- the next account up the tree

  -- Its call of the model
  account = TEXT, -- the nearest account at or above it
  queued_at = TEXT, -- the account at which it waits for money
  queued_since = NUMBER,
  longest_reply = NUMBER, -- in tokens, as in lib/reply_lengths.lua
  cut_off_at = NUMBER, -- the tokens, fewer than it wanted, at which its reply was cut off
  raised_tokens = NUMBER, -- its max_tokens, once a reply that was cut off has doubled it
  failing_since = NUMBER, -- the first of its `failures`
  throttled_on = TEXT, -- the model whose rate limit it last waited for
  hold = NUMBER,
  hold_state = TEXT, -- 'reserved', 'sent' or 'batched'
  hold_batched = FLAG, -- the hold is for a batch
  batch = TEXT, -- the batch whose result it awaits
  expiries = NUMBER, -- of this call, in batches
  goes_direct = FLAG, -- it has made a direct call since its conversation began or was compacted
  hold_input = NUMBER, -- the most that the prompt can cost
  hold_tokens = NUMBER, -- of output
  hold_rate = NUMBER, -- for each of those
  hold_size = NUMBER, -- the largest request, in bytes, that the hold covers
  hold_counted = FLAG, -- the API has counted the prompt's tokens
  must_count = FLAG, -- it has to have them counted before it asks again
  leads = TEXT, -- the prefix that its call writes to the prompt cache
  followed = FLAG, -- it has waited once for another call to write its prefix
}

FIELDS.run = {
  format = NUMBER,
  root = TEXT,
  status = TEXT, -- running, paused, or how it ended
  halted = FLAG, -- it was interrupted, and starts nothing new
  ending = TEXT, -- the status that it will end with, unless that is 'completed'
  reason = TEXT,

  -- The earlier run that it reuses
  reuses = TEXT,
  reused_calls = NUMBER,

  -- Its approvals
  always_approved = TEXT, -- a JSON object: for each tool, the decision that covers all its calls

  added_hosts = TEXT, -- that `resume` has allowed, with spaces between them

  -- Its client
  submitter = TEXT, -- gets the calls of its functions, as in lib/functions.lua
  program_holder = TEXT, -- these two as in lib/program.lua
  program_until = NUMBER,

  -- Its client's key, as in lib/request_keys.lua
  key_name = TEXT,
  key_content = TEXT,

  -- Counts of its actors
  actors = NUMBER,
  live = NUMBER, -- have not ended
  moving = NUMBER, -- can go on with no help from a person or from another actor
  leased = NUMBER,
  offered = NUMBER, -- are on the ready stream, and not yet leased
  backlog = NUMBER, -- are ready, and wait for a place on that stream

  -- Counters
  seq = NUMBER, -- of its last event
  stopped_at = NUMBER, -- the seq of the event that paused or finished it
  messages = NUMBER,
  model_calls = NUMBER,
  failed_items = NUMBER, -- of its for_each steps
  projected_usd = TEXT, -- after a sample: the dollars that all the items would cost
  tickets = NUMBER, -- places in the queues for money
  queued_ms = NUMBER, -- that calls have waited for its limit, until that is worth a notice

  -- Faults of the API, as in lib/outage.lua and lib/model_call.lua
  patient_since = NUMBER, -- its last whole reply or resume, before which no fault counts
  outage_since = NUMBER,
  prober = TEXT, -- the actor whose call tests the connection
  failed_probes = NUMBER,

  -- Its batches, as in lib/batches.lua
  batches = NUMBER, -- in its life
  gathering = TEXT, -- the one that calls join
  unwanted_batches = NUMBER, -- are still to be cancelled

  -- Its clock
  active_at = NUMBER, -- the time of its last event
  paused_at = NUMBER,
  paused_ms = NUMBER, -- in all

  -- Its audit, as in lib/audit.lua
  audited = FLAG, -- it is on the list
  audit_seq = NUMBER, -- its seq when the pass began
  audit_next = NUMBER, -- the index of the next actor to look at
  audit_moving = NUMBER, -- the actors found so far that can move

  -- Its merges, as in lib/merging.lua
  merger = TEXT, -- the actor whose turn it is to merge
  uncommitted = FLAG, -- it works on a branch, which is still to be made
  branch = TEXT, -- its name, once that is done

  -- Its files, as in lib/saving.lua
  period = NUMBER,
  unsaved = FLAG, -- files may have changed in this period
  saving = NUMBER, -- while a worker saves a period: the number of the next one
}

FIELDS.batch = {
  run = TEXT,
  state = TEXT, -- gathering, sealed, attempted or sent
  api_id = TEXT,
  worker = TEXT, -- that takes its next step, and the token of that claim
  claim = TEXT,
  claimed_until = NUMBER,

  -- Its calls
  calls = NUMBER,
  bytes = NUMBER,
  size = NUMBER, -- the calls in its create
  awaited = NUMBER, -- by live actors that do not have their result yet
  unwanted = FLAG, -- those have all ended

  -- Its clock
  opened_at = NUMBER,
  joined_at = NUMBER, -- by its last call
  attempted_at = NUMBER,
  doubted_at = NUMBER, -- when it was first found with its create unanswered
  failing_since = NUMBER, -- the first of the polls in a row that have failed
  polls = NUMBER,
}
