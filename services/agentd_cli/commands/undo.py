"""The command `undo`."""

from agentd.changes.copies.record import BRANCH
from agentd.changes.entries import Change
from agentd.changes.review import Review
from agentd.errors import AgentdError
from agentd.text import one_line
from agentd_cli.output import emit, tell
from agentd_cli.saved_work import find_saved_work, tell_unclear


async def undo(prefix: str, *, reverse: bool) -> int:
    saved, copy, *_ = await find_saved_work(prefix, must_have_stopped=True)
    if copy and copy.id != BRANCH:
        raise AgentdError(
            f"undo takes back a whole run: agentd undo {saved.run_id}\nFor one actor's merged"
            f" work, use: agentd diff {copy.id} | git apply --reverse"
        )
    if copy:
        tell(f"{saved.run_id} worked on a branch, and changed none of your files.")
        tell("To drop its work, delete that branch with git.")
        return 0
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
        tell_unclear(review)
        if others := review.overlapping_runs():
            tell(f"Warning: this may include the work of {', '.join(others)}, which overlapped.")
    tell(f"To reverse this: agentd undo {saved.run_id}{'' if reverse else ' --reverse'}")
    return 0


def _verb(step: Change) -> str:
    return "restored" if step.new and not step.new.is_folder else "removed "
