"""Cluster mode: runs live in one Redis, and workers that run by themselves serve them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self

from agentd import environment
from agentd.actors.blueprint import Definition
from agentd.actors.events import RunStarted
from agentd.actors.ids import new_id
from agentd.actors.keys import RequestKey
from agentd.backend import (
    CLOSED,
    EventReader,
    OnNotice,
    Placement,
    RunEnds,
    Target,
    require_workspace,
)
from agentd.errors import AgentdError
from agentd.store import commands, queries, removal, server
from agentd.store.connection import Connection
from agentd.store.event_cursor import EventCursor
from agentd.store.function_server import serving_functions
from agentd.tools.served_functions import ServedFunctions


class Cluster:
    has_standing_workers = True

    def __init__(self, redis: Connection) -> None:
        self._redis, self.functions = redis, ServedFunctions()
        self.saved_work_folder = environment.saved_work_folder(environment.home(), embedded=False)

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, on_notice: OnNotice) -> AsyncIterator[Self]:
        def on_outage(why: str) -> None:
            on_notice(f"Waiting for Redis: {why}")

        async with Connection.open(url, on_outage=on_outage) as redis:
            self = cls(redis)
            async with serving_functions(redis, self.functions):
                yield self
        redis.break_off(AgentdError(CLOSED))

    async def place(self, workspace: str | None, *, unsandboxed: bool = False) -> Placement:
        if unsandboxed:
            raise AgentdError(
                "In a cluster, --no-sandbox goes on `agentd worker` and `agentd runner`."
            )
        host = next(iter((await server.live_workers(self._redis)).values()), None)
        if not host:  # a full Redis refuses their heartbeats
            await server.report_if_full(self._redis)
        return Placement(host, workspace, environment.home())

    async def placement_of(self, run_id: str) -> Placement:
        await server.make_ready(self._redis)
        return await self.place(None)

    async def start(
        self, definition: Definition, placement: Placement, key: RequestKey | None = None
    ) -> Target:
        await server.make_ready(self._redis)
        return Target(*await commands.submit(self._redis, new_id("run"), definition, key))

    async def run_with_key(self, name: str) -> str | None:
        return await queries.run_with_key(self._redis, name)

    async def connection(self, run_id: str) -> Connection:
        return self._redis

    async def work_on(self, run_id: str) -> None:
        """The workers do. Their workspace is checked, if this machine sees it too."""
        host = (await self.place(None)).host
        if host and Path(host.root).is_dir():
            require_workspace(Path(host.root, (await queries.setup(self._redis, run_id)).workspace))

    async def take_up(self, run_id: str) -> bool:
        return True

    async def abandon_calls(self, run_id: str) -> None:
        """They are the workers'."""

    async def remove(self, run_id: str) -> Path:
        await removal.remove_run(self._redis, run_id)
        return environment.home()

    async def runs(self) -> list[RunEnds]:
        found = await queries.first_and_last_events(self._redis, await queries.run_ids(self._redis))
        return [RunEnds(e[0], e[-1]) for e in found if e and isinstance(e[0], RunStarted)]

    async def matches(self, prefix: str) -> list[Target]:
        if run_id := await queries.actor_field(self._redis, prefix, "run"):
            return [Target(run_id, prefix)]
        run_ids = await queries.run_ids(self._redis)
        if prefix in run_ids:
            return [Target(prefix)]
        found = [Target(run_id) for run_id in run_ids if run_id.startswith(prefix)]
        for run_id, ids in zip(run_ids, await queries.actor_ids(self._redis, run_ids), strict=True):
            found += (Target(run_id, actor_id) for actor_id in ids if actor_id.startswith(prefix))
        return found

    def event_reader(self, run_id: str) -> EventReader:
        return EventCursor(self._redis, run_id).read_all

    def has_died(self, run_id: str) -> bool:
        return False

    def is_stored(self, run_id: str) -> bool:
        return True
