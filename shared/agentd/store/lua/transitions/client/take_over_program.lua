-- A client becomes the one that drives a program's run, unless another one still does.
--   args: run, holder (its token)
--   reply: {held_until}, if another client holds it until that time
function transitions.take_over_program(args)
  local run = Run.get(args.run) or refuse('unknown_run', args.run)
  if run.program_holder and run.program_until > NOW then
    return { held_until = run.program_until }
  end
  run.submitter = CLIENT
  Program.hold(run, args.holder)
  Program.read_mail(Actor.get(run.root))
  if not Actor.has_ended(Actor.get(run.root)) then Program.review(Actor.get(run.root)) end
end
