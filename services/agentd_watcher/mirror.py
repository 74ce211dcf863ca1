"""Mirrors each run's events to its JSONL file, and each actor's behavior to behavior.json."""

import asyncio
import logging
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from agentd import environment
from agentd.actors.events import ActorCreated, BehaviorChanged, Event, RunCompleted, decode_events
from agentd.changes import saved_work
from agentd.errors import AgentdError
from agentd.store import commands, queries
from agentd.store.connection import Connection
from agentd.store.event_cursor import EventCursor
from agentd_watcher import jsonl
from agentd_watcher.behavior_files import BehaviorFiles, forget_actors

log = logging.getLogger(__name__)
PAUSE = 0.1  # seconds between passes, so that events are written in batches


def prepare(home: Path) -> None:
    try:
        for folder in (home / "events", home / "actors"):
            folder.mkdir(parents=True, exist_ok=True)
            if folder.stat().st_mode & 0o077:  # events hold what runs were given
                folder.chmod(0o700)
            if not (folder / ".gitignore").exists():
                (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise AgentdError(
            f"Cannot write to {home}: {error.strerror}. Set AGENTD_HOME to a folder that has room."
        ) from None


class Mirror:
    def __init__(
        self,
        redis: Connection,
        home: Path,
        on_events: Callable[[list[Event]], object] = lambda _: None,
        retention: float | None = None,
        on_tick: Callable[[], object] = lambda: None,
    ) -> None:
        self._retention, self._on_tick = retention, on_tick
        self._redis, self._home, self._on_events = redis, home, on_events
        self._problems: dict[str, str] = {}
        self._shutting_down = False

    def shutdown(self) -> None:
        self._shutting_down = True

    async def serve(self) -> None:
        next_purge = 0.0
        while not self._shutting_down:
            await self.catch_up()
            if self._retention is not None and time.monotonic() > next_purge:
                next_purge = time.monotonic() + 1
                await self._purge(self._retention)
            self._on_tick()
            await asyncio.sleep(PAUSE)
        await self.catch_up()

    async def _purge(self, retention: float) -> None:
        try:
            if deleted := await commands.purge(self._redis, retention):
                await asyncio.to_thread(self._forget, deleted)
        except (OSError, AgentdError) as error:
            log.warning("cannot delete all of an expired run: %s", error)

    def _forget(self, run_ids: set[str]) -> None:
        for run_id in run_ids:
            forget_actors(self._home, run_id)
        saved_work.forget(environment.saved_work_folder(self._home, embedded=False), run_ids)

    async def catch_up(self) -> bool:
        """Gives whether all is written. What cannot be written stays in Redis until it can."""
        problems = {}
        for run_id in await queries.unmirrored_runs(self._redis):
            try:
                await self._mirror(run_id)
            except (OSError, AgentdError, msgspec.DecodeError) as error:
                problems[run_id] = str(error)
                if self._problems.get(run_id) != problems[run_id]:
                    log.warning("cannot write the events of %s yet: %s", run_id, error)
        self._problems = problems
        return not problems

    async def _mirror(self, run_id: str) -> None:
        prepare(self._home)
        path = jsonl.events_file(self._home, run_id)
        while True:
            end = jsonl.end_of(path)
            cursor = EventCursor(self._redis, run_id, end.seq, end.line)
            if not (lines := await cursor.read_lines()):
                break
            events = decode_events("\n".join(lines))
            # Behaviors go first: once an event is in the file, it is never looked at again.
            await self._write_behaviors(events)
            replaces, is_last = events[0].seq == 1, isinstance(events[-1], RunCompleted)
            if jsonl.append(path, end, lines, replaces=replaces, is_last=is_last):
                self._on_events(events)
                if not cursor.has_more:
                    break
        await commands.mark_mirrored(self._redis, run_id, cursor.seq)

    async def _write_behaviors(self, events: list[Event]) -> None:
        ids = list({e.actor_id for e in events if isinstance(e, ActorCreated | BehaviorChanged)})
        try:
            behaviors = await queries.behaviors(self._redis, ids)
        except (AgentdError, TypeError, msgspec.DecodeError) as error:
            log.warning("cannot read the behaviors in %s: %s", events[0].run_id, error)
            return  # a damaged key must not keep back the events that tell of it
        # A workflow keeps the drafts of what it saves in its folder.
        new = {e.actor_id for e in events if isinstance(e, ActorCreated) and e.kind != "workflow"}
        files = BehaviorFiles(self._home, self._redis.name)
        files.write(events[0].run_id, dict(zip(ids, behaviors, strict=True)), may_share=new)
