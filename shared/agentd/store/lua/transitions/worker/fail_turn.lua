-- A turn has met an unexpected error. If what is stored is damaged the run fails, else the actor.
--   args: reason, is_damage (the worker could not read what is stored)
--   events: as for fail, and then run_complete if it is the run that fails
transitions.fail_turn = fenced(function(actor, args)
  local run = Run.of(actor)
  local fault = Keys.fault_of_run(run) or Keys.fault_of_actor(actor, run)
  if fault or args.is_damage then
    Damage.fail_run(run.id, fault or args.reason)
  else
    Merging.give_up_landing(actor)
    Life.stop(actor, 'failed', args.reason)
  end
  return { released = true }
end)
