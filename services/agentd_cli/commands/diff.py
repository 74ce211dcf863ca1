"""The command `diff`."""

from agentd.changes.review import Review
from agentd.text import one_line
from agentd_cli.output import emit_bytes, tell
from agentd_cli.saved_work import find_saved_work, tell_unclear


async def diff(prefix: str, *, summary: bool) -> int:
    saved = await find_saved_work(prefix)
    if journal := saved.as_of_now():
        with Review.open(saved, journal) as review:
            emit_bytes(review.patch(summary=summary))
            for path in review.too_large():
                tell(f"Changed, and too large for the patch: {one_line(path)}")
            tell_unclear(review)
    return 0
