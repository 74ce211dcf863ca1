-- The merge has passed its trial, and is about to change the parent's files.
--   reply: {period} (as in lib/saving.lua), or {released} if the actor has mail to read first
transitions.land_merge = fenced(function(actor)
  if actor.merge == 'trying' and Merging.yields_to_mail(actor) then return { released = true } end
  actor.merge = 'landing'
  Replicas.require_acknowledgement()
  return { period = Saving.note_change(Run.of(actor)) }
end)
