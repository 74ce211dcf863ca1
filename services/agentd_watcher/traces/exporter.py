"""Exports runs from their JSONL files, so a collector that is down delays and loses nothing.

While a run has spans to come, a file beside its events says how many the collector has taken.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agentd.actors.events import Event, RunCompleted, RunStarted
from agentd.backend import OnNotice
from agentd.changes.locks import try_lock
from agentd.errors import AgentdError
from agentd_watcher import jsonl
from agentd_watcher.traces.spans import Span, SpanFold

if TYPE_CHECKING:
    from agentd_watcher.traces.collector import Collector

PAUSE = 1.0  # seconds between passes
_BATCH = 512  # spans in one request
_CURSOR = ".exported"
_NO_SDK = "No traces are exported, since the SDK is missing. Install agentd with its extra `otel`."
_NOT_TAKEN = "The collector has not taken the traces. They are kept, and will be sent again."


def _is_asked_for() -> bool:
    variable = os.environ.get
    if variable("OTEL_SDK_DISABLED", "").lower() == "true":
        return False
    if variable("OTEL_TRACES_EXPORTER") == "none":
        return False
    return bool(
        variable("OTEL_EXPORTER_OTLP_ENDPOINT") or variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    )


@asynccontextmanager
async def exporting_traces(
    home: Path, on_notice: OnNotice
) -> AsyncIterator[Callable[[list[Event]], None]]:
    """Gives the function for the mirror to call with what it has written."""
    if not _is_asked_for() or not (collector := _load_collector(on_notice)):
        yield lambda _: None
        return
    exporter = _Exporter(home, collector, on_notice)
    serving = asyncio.create_task(exporter.serve())
    try:
        yield exporter.notice_events
    finally:
        exporter.closing.set()
        await serving


def _load_collector(on_notice: OnNotice) -> "Collector | None":
    try:
        from agentd_watcher.traces.collector import Collector  # the SDK is an extra, and slow
    except ImportError:
        on_notice(_NO_SDK)
        return None
    return Collector()


class _Trace:
    """One run's spans, from the first that the collector has not taken."""

    def __init__(self, events_file: Path) -> None:
        self.cursor, self._tail = events_file.with_suffix(_CURSOR), jsonl.Tail(events_file)
        self._run_id, self._fold = events_file.stem, SpanFold()
        self._unsent: list[Span] = []
        self._sent = 0
        self._has_begun = self._is_whole = False

    def export(self, collector: "Collector") -> bool:
        """Blocks. Gives False if the collector refuses. The cursor goes when all has been sent."""
        with suppress(FileNotFoundError), self.cursor.open("r+b", buffering=0) as cursor:
            if not try_lock(cursor) or not self.cursor.exists():
                return True  # another process is at it, or has just finished it
            events = self._tail.read()
            if self._has_begun and events and isinstance(events[0], RunStarted):
                # A failover has taken events back, so the count no longer says which were sent.
                self._fold, self._unsent, self._sent = SpanFold(), [], cursor.truncate(0)
            for event in events:
                self._unsent += self._fold.apply(event)
                self._has_begun, self._is_whole = True, isinstance(event, RunCompleted)
            self._skip_to(int(cursor.read() or 0))
            while batch := self._unsent[:_BATCH]:
                if not collector.send(self._run_id, batch):
                    return False
                self._skip_to(self._sent + len(batch))
                os.pwrite(cursor.fileno(), b"%d\n" % self._sent, 0)
            if self._is_whole:
                self.cursor.unlink()
        return True

    def _skip_to(self, sent: int) -> None:
        del self._unsent[: sent - self._sent]
        self._sent = sent


class _Exporter:
    def __init__(self, home: Path, collector: "Collector", on_notice: OnNotice) -> None:
        self._home, self._collector, self._on_notice = home, collector, on_notice
        self._problem = ""
        self.closing = asyncio.Event()
        left_over = (home / "events").glob(f"*{_CURSOR}")
        self._traces = {file.stem: _Trace(jsonl.events_file(home, file.stem)) for file in left_over}

    def notice_events(self, events: list[Event]) -> None:
        if (run_id := events[0].run_id) not in self._traces:
            trace = _Trace(jsonl.events_file(self._home, run_id))
            trace.cursor.touch(0o600)
            self._traces[run_id] = trace

    async def serve(self) -> None:
        """Makes a last pass once it is closing, unless the collector has refused meanwhile."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.closing.wait(), PAUSE)
            is_last = self.closing.is_set()
            is_taken = await self._export_all()
            if is_last or (self.closing.is_set() and not is_taken):
                return

    async def _export_all(self) -> bool:
        for run_id, trace in list(self._traces.items()):
            try:
                is_taken = await asyncio.to_thread(trace.export, self._collector)
            except (OSError, ValueError, AgentdError) as error:
                self._report(f"The trace of {run_id} cannot be exported: {error}")
                continue
            if not is_taken:
                self._report(_NOT_TAKEN)
                self._traces[run_id] = self._traces.pop(run_id)  # the others go first next time
                return False
            if not trace.cursor.exists():
                del self._traces[run_id]
        return True

    def _report(self, problem: str) -> None:
        if problem != self._problem:
            self._on_notice(problem)
        self._problem = problem
