"""Reading a run's events in order, also when a failover has taken some of them back."""

import msgspec

from agentd.actors.events import Event, decode_events
from agentd.store.connection import Connection
from agentd.store.queries import PAGE, read


class EventCursor:
    """A failover that loses writes gives their numbers to new events.

    So each read checks that the last event it gave is still there. If not, it begins again with
    `run_start`, on which a reader forgets what it has seen.
    """

    def __init__(
        self, redis: Connection, run_id: str, after: int = 0, last_line: str | None = None
    ) -> None:
        self._redis, self._stream = redis, f"agentd:run:{run_id}:events"
        self.seq, self._last_line = after, last_line
        self.has_more = False  # the last page was full

    async def read(self) -> list[Event]:
        """The next page, which is empty if nothing has happened."""
        return decode_events("\n".join(await self.read_lines()))

    async def read_all(self) -> list[Event]:
        events = await self.read()
        while self.has_more:
            events += await self.read()
        return events

    async def read_lines(self) -> list[str]:
        """The next page, as the JSON that is stored."""
        if self._last_line is None:
            lines = await self._lines_after(self.seq)
        else:
            lines = await self._lines_after(self.seq - 1)
            if lines[:1] == [self._last_line]:
                del lines[0]
            else:
                lines = await self._begin_again()
        if lines:
            self.seq, self._last_line = _seq_of(lines[-1]), lines[-1]
        return lines

    async def _begin_again(self) -> list[str]:
        """If the stream has lost its beginning, it was not a failover, and what was read stands."""
        lines = await self._lines_after(0)
        return lines if lines and _seq_of(lines[0]) == 1 else await self._lines_after(self.seq)

    async def _lines_after(self, seq: int) -> list[str]:
        found = await read(self._redis, "XREAD", "COUNT", PAGE, "STREAMS", self._stream, f"{seq}-0")
        lines = [text for _, (_, text) in found[0][1]] if found else []
        self.has_more = len(lines) == PAGE
        return lines


class _Numbered(msgspec.Struct):
    seq: int


def _seq_of(line: str) -> int:
    return msgspec.json.decode(line, type=_Numbered).seq
