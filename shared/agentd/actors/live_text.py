"""Text as it is being written: the end of a reply, or of a command's output.

It is not state. A writer only says where its text can be read, and nothing reads it unless a
person is looking, so an unwatched run pays for one entry in a dict.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

TAIL = 400  # characters, or bytes of a command's output

ReadTail = Callable[[], str]


class Writer(NamedTuple):
    run_id: str
    actor_id: str


class Drafts:
    """All that is being written in one worker or runner."""

    def __init__(self) -> None:
        self.open: dict[Writer, ReadTail] = {}

    def attach(self, run_id: str, actor_id: str) -> None:
        """From now on, what the current task writes is this actor's."""
        _attached.set((self, Writer(run_id, actor_id)))

    def tails(self, run_id: str) -> dict[str, str]:
        """By actor."""
        tails = ((w.actor_id, read()) for w, read in self.open.items() if w.run_id == run_id)
        return {actor_id: tail for actor_id, tail in tails if tail}


_attached: ContextVar[tuple[Drafts, Writer] | None] = ContextVar("attached", default=None)


@contextmanager
def being_written(read_tail: ReadTail) -> Iterator[None]:
    """Within this block, `read_tail` gives the end of what the current task's actor is writing."""
    drafts, writer = _attached.get() or (Drafts(), Writer("", ""))
    drafts.open[writer] = read_tail
    try:
        yield
    finally:
        drafts.open.pop(writer, None)
