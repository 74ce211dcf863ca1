"""The backend of embedded mode. It finds runs in JSONL files and in the state folder."""

import re
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from agentd import environment
from agentd.actors.blueprint import Definition
from agentd.actors.events import FORMAT, Event, RunStarted
from agentd.actors.ids import new_id
from agentd.backend import EventReader, OnNotice, Placement, RunEnds, Target
from agentd.errors import AgentdError
from agentd.store.refusals import refusal
from agentd_embedded.run_folder import Origin, RunFolder
from agentd_watcher import jsonl

if TYPE_CHECKING:  # `ls` and `watch` read only files, and these are slow to import
    from agentd.store.connection import Connection
    from agentd_embedded.session import Session


class Embedded:
    has_standing_workers = False

    def __init__(self, stack: AsyncExitStack, on_notice: OnNotice) -> None:
        self._stack, self._on_notice, self._home = stack, on_notice, environment.home()
        self._sessions: dict[str, Session] = {}
        self.saved_work_folder = environment.saved_work_folder(self._home, embedded=True)

    @classmethod
    @asynccontextmanager
    async def open(cls, on_notice: OnNotice) -> AsyncIterator[Self]:
        async with AsyncExitStack() as stack:
            yield cls(stack, on_notice)

    async def place(self, workspace: str | None, *, unsandboxed: bool = False) -> Placement:
        root = Path(workspace or ".").expanduser().resolve()
        if not root.is_dir():
            raise AgentdError(f"{root} does not exist, or is not a folder.")
        return _placement(root, unsandboxed, "." if workspace else None, self._home)

    async def placement_of(self, run_id: str) -> Placement:
        origin = RunFolder(run_id).origin()
        return _placement(Path(origin.root), origin.unsandboxed, None, Path(origin.home))

    async def start(self, definition: Definition, placement: Placement) -> Target:
        from agentd.store import commands
        from agentd_watcher.mirror import prepare

        assert placement.host
        for mount in (path for path in definition.setup.mounts if not Path(path).exists()):
            raise AgentdError(f"{mount} does not exist, so it cannot be mounted.")
        RunFolder.delete_expired(environment.retention())
        prepare(placement.home)
        host, folder = placement.host, RunFolder(new_id("run"))
        folder.create(Origin(host.root, str(placement.home), host.unsandboxed, FORMAT))
        session = await self._session(folder.run_id, to_work=True)
        await session.work(host, uses_api=definition.uses_the_api())
        return Target(
            folder.run_id, await commands.submit(session.redis, folder.run_id, definition)
        )

    async def connection(self, run_id: str) -> "Connection":
        return (await self._session(run_id)).redis

    async def work_on(self, run_id: str) -> None:
        from agentd.store import queries

        session = await self._session(run_id, to_work=True)
        host = (await self.placement_of(run_id)).host
        assert host
        uses_api = await queries.uses_the_api(session.redis, run_id)
        if uses_api:
            host.require_key()
        await session.work(host, uses_api=uses_api)

    async def is_worked_on(self, run_id: str) -> bool:
        return (await self._session(run_id)).is_worked_on

    async def abandon_calls(self, run_id: str) -> None:
        from agentd.store import commands

        await commands.recover(await self.connection(run_id), run_id)

    async def _session(self, run_id: str, *, to_work: bool = False) -> "Session":
        from agentd_embedded.session import Session

        if run_id not in self._sessions:
            folder = RunFolder(run_id)
            folder.origin()
            session = await self._stack.enter_async_context(Session(folder, self._on_notice))
            if to_work:
                session.claim()
            await session.open()
            self._sessions[run_id] = session
        return self._sessions[run_id]

    async def remove(self, run_id: str) -> Path:
        folder = RunFolder(run_id)
        if folder.is_unfinished() or folder.is_worked_on():
            raise refusal("unfinished_run", run_id)
        home = Path(folder.origin().home) if folder.exists() else self._home
        if folder.path.exists():
            shutil.rmtree(folder.path)
        return home

    def _event_files(self) -> list[Path]:
        return list((self._home / "events").glob("*.jsonl"))

    async def runs(self) -> list[RunEnds]:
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
        stored = RunFolder.all_ids()
        unfinished = (folder for folder in map(RunFolder, stored) if folder.is_unfinished())
        elsewhere = (jsonl.events_file(Path(f.origin().home), f.run_id) for f in unfinished)
        files = {*self._event_files(), *(file for file in elsewhere if file.exists())}
        run_ids = {*stored, *(file.stem for file in files)}
        if prefix in run_ids:
            return [Target(prefix)]
        found = [Target(run_id) for run_id in sorted(run_ids) if run_id.startswith(prefix)]
        child = re.compile(rb'"child_id": ?"(%s[^"]*)"' % prefix.encode())
        for file in files:
            found += (Target(file.stem, id.decode()) for id in child.findall(file.read_bytes()))
        return found

    def event_reader(self, run_id: str) -> EventReader:
        file, folder = jsonl.events_file(self._home, run_id), RunFolder(run_id)
        if not file.exists() and folder.exists():
            file = jsonl.events_file(Path(folder.origin().home), run_id)
        tail = jsonl.Tail(file)

        async def read() -> list[Event]:
            return tail.read()

        return read

    def has_died(self, run_id: str) -> bool:
        return not RunFolder(run_id).is_worked_on()

    def is_stored(self, run_id: str) -> bool:
        return RunFolder(run_id).exists()


def _placement(root: Path, unsandboxed: bool, workspace: str | None, home: Path) -> Placement:
    from agentd.tools.toolbox import this_host

    return Placement(this_host(root, unsandboxed=unsandboxed, embedded=True), workspace, home)
