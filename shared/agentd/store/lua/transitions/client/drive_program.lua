-- A program's client renews its hold, launches children, and reads the results that have come.
--   args: run, holder, children (as in Life.begin), record (their Launched), most_actors,
--         unwanted (children to cancel, unless something has been spent on them)
--   reply: opened (the records of the results), seq, is_paused
--   events: actor_create, actor_send, actor_receive, actor_wait, run_resume
function transitions.drive_program(args)
  local root, run = Program.held_root(args)
  if Actor.has_ended(root) then refuse('program_ended', root.reason) end
  Life.check_room(run, args.children, args.most_actors)
  local was_missed = root.listed == 'stuck'
  Program.hold(run, args.holder)
  for _, id in ipairs(args.unwanted) do
    local child = Actor.get(id)
    if child.calls == 0 and not child.lease and child.hold_state ~= 'sent' then
      Life.stop(child, 'cancelled', 'the program has not asked for it again')
    end
  end
  if args.record then Actor.append(root, args.record) end
  for _, child in ipairs(args.children) do
    Life.begin(run, root, root.id, child)
  end
  local opened = Program.read_mail(root)
  Program.review(root)
  if was_missed or args.record then Run.resume_if_paused(run) end
  return { opened = opened[1] and opened, seq = run.seq, is_paused = run.status == 'paused' }
end
