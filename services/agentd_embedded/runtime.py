"""The backend of embedded mode. It finds runs in JSONL files and in the state folder."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from agentd import environment
from agentd.actors.blueprint import Definition
from agentd.actors.events import FORMAT, Event, RunStarted
from agentd.actors.ids import new_id
from agentd.actors.keys import RequestKey
from agentd.actors.outcome import UNFINISHED
from agentd.backend import (
    EventReader,
    OnNotice,
    Placement,
    RunEnds,
    Target,
    require_workspace,
)
from agentd.errors import AgentdError
from agentd.store.refusals import refusal
from agentd.tools.served_functions import ServedFunctions
from agentd_embedded import key_files
from agentd_embedded.run_folder import Origin, RunFolder
from agentd_embedded.server_folder import ServerFolder
from agentd_watcher import jsonl

if TYPE_CHECKING:  # `ls` and `watch` read only files, and these are slow to import
    from agentd.store.connection import Connection
    from agentd_embedded.session import Session

_EXPIRE_EVERY = 3600  # seconds between two searches for runs whose retention has passed


class Embedded:
    has_standing_workers = False

    def __init__(self, stack: AsyncExitStack, on_notice: OnNotice, *, long_lived: bool) -> None:
        self._stack, self._on_notice, self._long_lived = stack, on_notice, long_lived
        self._home, self.functions = environment.home(), ServedFunctions()
        self.saved_work_folder = environment.saved_work_folder(self._home, embedded=True)
        self._sessions: dict[Path, Session] = {}  # by the server's folder
        self._session_of_run: dict[str, Session] = {}
        self._shared_servers: dict[tuple[Origin, bool], str] = {}
        self._opening = asyncio.Lock()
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
            await asyncio.gather(*(each.let_calls_finish() for each in self._sessions.values()))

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
        run_id = (
            self._folder_for_key(key, origin, uses_api=uses_api)
            if key
            else self._new_folder(origin, uses_api=uses_api)
        )
        session = await self._session(run_id)
        if not key or not await queries.run_field(session.redis, run_id, "root"):
            await session.work_on(run_id, host, uses_api=uses_api)
        return Target(*await commands.submit(session.redis, run_id, definition, key))

    def _new_folder(self, origin: Origin, *, uses_api: bool) -> str:
        """Runs share a server, and with it a worker, if they need the same of that worker."""
        if self._long_lived:
            needs = (replace(origin, key=None), uses_api)
            if needs not in self._shared_servers:
                self._shared_servers[needs] = ServerFolder.create_shared().name
            origin = replace(origin, server=self._shared_servers[needs])
        folder = RunFolder(new_id("run"))
        folder.create(origin)
        return folder.run_id

    def _folder_for_key(self, key: RequestKey, origin: Origin, *, uses_api: bool) -> str:
        name = key_files.file_name(self._home, key.name)
        with key_files.exclusively():
            run_id = key_files.run_of(name)
            if not run_id or run_id == key.replaces or not self.is_stored(run_id):
                run_id = self._new_folder(replace(origin, key=name), uses_api=uses_api)
                key_files.bind(name, run_id)
        return run_id

    async def run_with_key(self, name: str) -> str | None:
        run_id = key_files.run_of(key_files.file_name(self._home, name))
        return run_id if run_id and self.is_stored(run_id) else None

    async def _delete_expired(self) -> None:
        from agentd_embedded.retention import delete_expired

        if time.monotonic() >= self._next_expiry:
            self._next_expiry = time.monotonic() + _EXPIRE_EVERY
            await asyncio.to_thread(delete_expired, environment.retention())
            for session in list(self._sessions.values()):
                with suppress(AgentdError):  # its own runs report what is wrong with it
                    await session.purge()

    async def connection(self, run_id: str) -> "Connection":
        return (await self._session(run_id)).redis

    async def work_on(self, run_id: str) -> None:
        from agentd.store import queries

        session = await self._session(run_id)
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

        session = await self._session(run_id)
        is_new = self._long_lived and run_id not in session.own_runs
        if is_new and await queries.run_field(session.redis, run_id, "status") in UNFINISHED:
            await self.work_on(run_id)
            await commands.end_interruption(session.redis, run_id)
        return self._long_lived or not self.has_died(run_id)

    async def abandon_calls(self, run_id: str) -> None:
        from agentd.store import commands

        if (session := await self._session(run_id)).has_the_worker:
            await commands.recover(session.redis, run_id)

    async def remove(self, run_id: str) -> Path:
        from agentd.store import removal
        from agentd_embedded.retention import delete_runs

        await self._write_events()
        folder, home = RunFolder(run_id), self._home
        if folder.exists():
            origin = folder.origin()
            if not folder.finished_at() or (folder.is_worked_on() and not origin.server):
                raise refusal("unfinished_run", run_id)
            if origin.server:
                async with self._open(folder) as session:
                    await removal.remove_run(session.redis, run_id)
            home = Path(origin.home)
        delete_runs([folder])
        return home

    async def _session(self, run_id: str) -> "Session":
        if run_id not in self._session_of_run:
            async with self._opening:
                folder = RunFolder(run_id)
                if (path := folder.server().path) not in self._sessions:
                    self._sessions[path] = await self._stack.enter_async_context(self._open(folder))
                self._session_of_run[run_id] = self._sessions[path]
        return self._session_of_run[run_id]

    def _open(self, folder: RunFolder) -> AbstractAsyncContextManager["Session"]:
        from agentd_embedded.session import Session

        return Session(folder.server(), folder.origin(), self.functions, self._on_notice).open()

    async def _write_events(self) -> None:
        for session in list(self._sessions.values()):
            with suppress(AgentdError):  # its own runs report what is wrong with it
                await session.write_events()

    async def _restore_events(self, folder: RunFolder) -> None:
        """Writes a run's file again, after it was deleted."""
        from agentd.store import commands

        async with self._open(folder) as session:
            await commands.mark_unmirrored(session.redis)

    def _event_files(self) -> list[Path]:
        return list((self._home / "events").glob("*.jsonl"))

    async def runs(self) -> list[RunEnds]:
        await self._write_events()
        for folder, origin in RunFolder.all_readable():
            file = jsonl.events_file(self._home, folder.run_id)
            if origin.home == str(self._home) and not file.exists():
                try:
                    await self._restore_events(folder)
                except AgentdError as error:
                    self._on_notice(str(error))
        found = []
        for file in self._event_files():
            try:
                ends = jsonl.first_and_last(file)
            except AgentdError as error:
                self._on_notice(str(error))  # one bad file does not hide the other runs
                continue
            if ends and isinstance(ends[0], RunStarted):
                found.append(RunEnds(ends[0], ends[-1]))
        return found

    async def matches(self, prefix: str) -> list[Target]:
        if self._sessions and (run_id := await self._open_run_of(prefix)):
            return [Target(run_id, prefix)]
        await self._write_events()
        elsewhere = (
            jsonl.events_file(Path(origin.home), folder.run_id)
            for folder, origin in RunFolder.all_readable()
            if not folder.finished_at()
        )
        files = {*self._event_files(), *(file for file in elsewhere if file.exists())}
        run_ids = {*RunFolder.all_ids(), *(file.stem for file in files)}
        if prefix in run_ids:
            return [Target(prefix)]
        found = [Target(run_id) for run_id in sorted(run_ids) if run_id.startswith(prefix)]
        child = re.compile(rb'"child_id": ?"(%s[^"]*)"' % prefix.encode())
        for file in files:
            found += (Target(file.stem, id.decode()) for id in child.findall(file.read_bytes()))
        return found

    async def _open_run_of(self, actor_id: str) -> str | None:
        """The actor's run, if one of the servers that are open has it."""
        from agentd.store import queries

        for session in list(self._sessions.values()):
            with suppress(AgentdError):
                if run_id := await queries.actor_field(session.redis, actor_id, "run"):
                    return run_id
        return None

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
