"""The commands `diff` and `undo`."""

import shlex
from pathlib import Path

from agentd import environment
from agentd.actors.events import stops_run
from agentd.changes.entries import Change
from agentd.changes.review import Review
from agentd.changes.saved_work import SavedWork
from agentd.errors import AgentdError
from agentd.text import one_line
from agentd_cli.modes import Mode, current_mode, find
from agentd_cli.output import emit, emit_bytes, tell


async def diff(prefix: str, *, summary: bool) -> int:
    saved = await _saved_work(prefix)
    if not (journal := saved.as_of_now()):
        return 0
    with Review.open(saved, journal) as review:
        emit_bytes(review.patch(summary=summary))
        for path in review.too_large():
            tell(f"Changed, and too large for the patch: {one_line(path)}")
        _tell_unclear(review)
    return 0


async def undo(prefix: str, *, reverse: bool) -> int:
    saved = await _saved_work(prefix, must_have_stopped=True)
    if not (journal := saved.journal()):
        tell(f"{saved.run_id} changed no files.")
        return 0
    with Review.open(saved, journal) as review:
        plan = review.undo(reverse=reverse)
        if plan.conflicts:
            tell("Nothing was changed, because later edits to these files are in the way:")
            tell("\n".join(f"  {one_line(path)}" for path in plan.conflicts))
            tell(f"Move them away, or read the run's changes with: agentd diff {saved.run_id}")
            return 1
        lines = [f"{_verb(s)} {one_line(p)}" for p, s in plan.steps.items() if s.concerns_a_file]
        lines += [f"moved    {one_line(a)} to {one_line(b)}" for a, b in plan.moves.items()]
        emit("\n".join(lines) or "The files are as they should be already.")
        for path in plan.lost:
            tell(f"Not brought back, since it was too large to save: {one_line(path)}")
        _tell_unclear(review)
        if others := review.overlapping_runs():
            tell(f"Warning: this may include the work of {', '.join(others)}, which overlapped.")
    tell(f"To reverse this: agentd undo {saved.run_id}{'' if reverse else ' --reverse'}")
    return 0


def _verb(step: Change) -> str:
    return "restored" if step.new and not step.new.is_folder else "removed "


def _tell_unclear(review: Review) -> None:
    for path, command in review.unclear().items():
        tell(f"Left out, since it was edited after the run crashed: {one_line(path)}")
        tell(f"  To print it as it was before the run: {shlex.join(command)}")


async def _saved_work(prefix: str, *, must_have_stopped: bool = False) -> SavedWork:
    """The run's saved work, with whatever a crash has left open saved first."""
    async with current_mode() as mode:
        run_id = (await find(mode, prefix)).run_id
        has_died = mode.has_died(run_id)
        events = await mode.reader(run_id)()
        is_running = not has_died and not (events and stops_run(events[-1]))
        if is_running and must_have_stopped:
            raise AgentdError(f"{run_id} is running. Interrupt or cancel it first.")
        home = environment.saved_work_folder(environment.home(), embedded=mode.embedded)
        saved = SavedWork(home, run_id)
        journal = saved.journal()
        if not journal and any(event.get("changed_files") for event in events):
            raise AgentdError(_why_missing(run_id, home, mode))
        if not is_running and journal and journal.open_period is not None:
            saved.stop_after_a_crash()
    return saved


def _why_missing(run_id: str, home: Path, mode: Mode) -> str:
    if mode.embedded:
        return f"The saved work of {run_id} is no longer in {home}."
    return f"The saved work of {run_id} is not in {home}. Set AGENTD_HOME to the workers' folder."
