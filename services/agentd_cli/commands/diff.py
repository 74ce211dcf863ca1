"""The command `diff`."""

from agentd.changes.copies.record import BRANCH
from agentd.changes.review import Review, patch_of_a_copy
from agentd.text import one_line
from agentd_cli.output import emit_bytes, tell
from agentd_cli.saved_work import find_saved_work, tell_unclear


async def diff(prefix: str, *, summary: bool) -> int:
    saved, copy, actor_id, has_worked = await find_saved_work(prefix)
    if not has_worked:
        return 0
    owner = copy.id if copy and copy.id != BRANCH else saved.run_id
    if actor_id and actor_id != owner:
        tell(f"{actor_id} is not isolated, so this is all the work of {owner}.")
    if copy:
        _show(*patch_of_a_copy(copy, summary=summary))
    elif journal := saved.as_of_now():
        with Review.open(saved, journal) as review:
            _show(review.patch(summary=summary), review.too_large())
            tell_unclear(review)
    return 0


def _show(patch: bytes, too_large: list[str]) -> None:
    emit_bytes(patch)
    for path in too_large:
        tell(f"Changed, and too large for the patch: {one_line(path)}")
