"""The backend of embedded mode. It finds runs in JSONL files and in the state folder."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from agentd import environment
from agentd.actors.blueprint import Definition
from agentd.actors.events import FORMAT, Event
from agentd.actors.keys import RequestKey
from agentd.actors.outcome import UNFINISHED
from agentd.backend import EventReader, OnNotice, Placement, RunEnds, Target, require_workspace
from agentd.errors import AgentdError
from agentd.store.refusals import refusal
from agentd.tools.served_functions import ServedFunctions
from agentd_embedded import event_files, key_files
from agentd_embedded.new_runs import NewRuns
from agentd_embedded.run_folder import Origin, RunFolder
from agentd_embedded.sessions import Sessions
from agentd_watcher import jsonl

if TYPE_CHECKING:  # `ls` and `watch` read only files, and this is slow to import
    from agentd.store.connection import Connection

_EXPIRE_EVERY = 3600  # seconds between two searches for runs whose retention has passed


class Embedded:
    has_standing_workers = False

    def __init__(self, stack: AsyncExitStack, on_notice: OnNotice, *, long_lived: bool) -> None:
        self._on_notice, self._long_lived = on_notice, long_lived
        self._home, self.functions = environment.home(), ServedFunctions()
        self.saved_work_folder = environment.saved_work_folder(self._home, embedded=True)
        self._sessions = Sessions(stack, self.functions, on_notice)
        self._new_runs = NewRuns(self._home, share_servers=long_lived)
        self._next_expiry = time.monotonic()

    @classmethod
    @asynccontextmanager
    async def open(cls, on_notice: OnNotice, *, long_lived: bool) -> AsyncIterator[Self]:
        async with AsyncExitStack() as stack:
            self = cls(stack, on_notice, long_lived=long_lived)
            try:
                yield self
            except Exception:  # a cancellation or Ctrl-C waits for nothing
                await self._let_calls_finish()
                raise
            await self._let_calls_finish()

    async def _let_calls_finish(self) -> None:
        if self._long_lived:
            await self._sessions.let_calls_finish()

    async def place(self, workspace: str | None, *, unsandboxed: bool = False) -> Placement:
        root = Path(workspace or ".").expanduser().resolve()
        if not root.is_dir():
            raise AgentdError(f"{root} does not exist, or is not a folder.")
        return _placement(root, unsandboxed, "." if workspace else None, self._home)

    async def placement_of(self, run_id: str) -> Placement:
        origin = RunFolder(run_id).origin()
        return _placement(Path(origin.root), origin.unsandboxed, None, Path(origin.home))

    async def start(
        self, definition: Definition, placement: Placement, key: RequestKey | None = None
    ) -> Target:
        from agentd.store import commands, queries
        from agentd_watcher.mirror import prepare

        host, uses_api = placement.host, definition.uses_the_api()
        assert host
        if uses_api:
            host.require_key()
        require_workspace(Path(host.root, definition.setup.workspace))
        for mount in (path for path in definition.setup.mounts if not Path(path).exists()):
            raise AgentdError(f"{mount} does not exist, so it cannot be mounted.")
        await self._delete_expired()
        prepare(placement.home)
        origin = Origin(host.root, str(placement.home), host.unsandboxed, FORMAT)
        run_id = self._new_runs.reserve(origin, key, uses_api=uses_api)
        session = await self._sessions.of(run_id)
        if not key or not await queries.run_field(session.redis, run_id, "root"):
            await session.work_on(run_id, host, uses_api=uses_api)
        return Target(*await commands.submit(session.redis, run_id, definition, key))

    async def run_with_key(self, name: str) -> str | None:
        """A key is bound before its run is submitted. Until then, it still names the last."""
        from agentd.store import queries

        run_id = key_files.run_of(key_files.file_name(self._home, name))
        while run_id and self.is_stored(run_id):
            if await queries.run_field(await self.connection(run_id), run_id, "root"):
                return run_id
            run_id = RunFolder(run_id).origin().replaces
        return None

    async def _delete_expired(self) -> None:
        from agentd_embedded.retention import delete_expired

        if time.monotonic() >= self._next_expiry:
            self._next_expiry = time.monotonic() + _EXPIRE_EVERY
            await asyncio.to_thread(delete_expired, environment.retention())
            await self._sessions.purge()

    async def connection(self, run_id: str) -> "Connection":
        return (await self._sessions.of(run_id)).redis

    async def work_on(self, run_id: str) -> None:
        from agentd.store import queries

        session = await self._sessions.of(run_id)
        host = (await self.placement_of(run_id)).host
        assert host
        require_workspace(Path(host.root, (await queries.setup(session.redis, run_id)).workspace))
        uses_api = await queries.uses_the_api(session.redis, run_id)
        if uses_api:
            host.require_key()
        await session.work_on(run_id, host, uses_api=uses_api)
        is_running = await queries.run_field(session.redis, run_id, "status") == "running"
        if is_running and not session.has_the_worker and not self._long_lived:
            raise AgentdError(f"{run_id} is running already. `agentd watch {run_id}` shows it.")

    async def take_up(self, run_id: str) -> bool:
        from agentd.store import commands, queries

        session = await self._sessions.of(run_id)
        is_due = self._long_lived and run_id not in session.runs_worked_on_throughout
        if is_due and await queries.run_field(session.redis, run_id, "status") in UNFINISHED:
            await self.work_on(run_id)
            await commands.end_interruption(session.redis, run_id)
        return self._long_lived or not self.has_died(run_id)

    async def abandon_calls(self, run_id: str) -> None:
        from agentd.store import commands

        if (session := await self._sessions.of(run_id)).has_the_worker:
            await commands.recover(session.redis, run_id)

    async def remove(self, run_id: str) -> Path:
        from agentd.store import removal
        from agentd_embedded.retention import delete_runs

        await self._sessions.write_events()
        folder, home = RunFolder(run_id), self._home
        if folder.exists():
            origin = folder.origin()
            if not folder.finished_at() or (folder.is_worked_on() and not origin.server):
                raise refusal("unfinished_run", run_id)
            if origin.server:
                async with self._sessions.briefly(folder) as session:
                    await removal.remove_run(session.redis, run_id)
            home = Path(origin.home)
        delete_runs([folder])
        return home

    async def _restore_events(self, folder: RunFolder) -> None:
        """Writes a run's file again, after it was deleted."""
        from agentd.store import commands

        async with self._sessions.briefly(folder) as session:
            await commands.mark_unmirrored(session.redis)

    async def runs(self) -> list[RunEnds]:
        await self._sessions.write_events()
        for folder, origin in RunFolder.all_readable():
            file = jsonl.events_file(self._home, folder.run_id)
            if origin.home == str(self._home) and not file.exists():
                try:
                    await self._restore_events(folder)
                except AgentdError as error:
                    self._on_notice(str(error))
        return event_files.list_runs(self._home, self._on_notice)

    async def matches(self, prefix: str) -> list[Target]:
        if run_id := await self._sessions.run_of(prefix):
            return [Target(run_id, prefix)]
        await self._sessions.write_events()
        return event_files.search(self._home, prefix)

    def event_reader(self, run_id: str) -> EventReader:
        file, folder = jsonl.events_file(self._home, run_id), RunFolder(run_id)
        is_lost = False
        if not file.exists() and folder.exists():
            file = jsonl.events_file(Path(folder.origin().home), run_id)
            is_lost = not file.exists()
        tail = jsonl.Tail(file)

        async def read() -> list[Event]:
            nonlocal is_lost
            if is_lost:
                is_lost = False
                await self._restore_events(folder)
            return tail.read()

        return read

    def has_died(self, run_id: str) -> bool:
        return not RunFolder(run_id).is_worked_on()

    def is_stored(self, run_id: str) -> bool:
        return RunFolder(run_id).exists()


def _placement(root: Path, unsandboxed: bool, workspace: str | None, home: Path) -> Placement:
    from agentd.tools.toolbox import this_host

    return Placement(this_host(root, unsandboxed=unsandboxed, embedded=True), workspace, home)
