"""An embedded run while this process has it open, and perhaps works on it."""

import asyncio
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from agentd.backend import OnNotice
from agentd.errors import AgentdError
from agentd.store import commands, queries, server
from agentd.store.connection import Connection
from agentd.tools.host import Host
from agentd_embedded.redis_process import RedisProcess
from agentd_embedded.run_folder import RunFolder
from agentd_watcher.mirror import Mirror
from agentd_watcher.traces.exporter import exporting_traces

_CHECK_EVERY = 0.2  # seconds between two looks at whether the run's Redis is alive


class Session(AsyncExitStack):
    """Closing it leaves nothing running, and all the run's events mirrored."""

    redis: Connection

    def __init__(self, folder: RunFolder, on_notice: OnNotice) -> None:
        super().__init__()
        self._folder, self._server = folder, RedisProcess(folder, on_notice)
        self._on_notice = on_notice
        self._is_claimed = self._has_worker = False

    @property
    def is_worked_on(self) -> bool:
        return self._has_worker or not self._server.is_ours

    def claim(self) -> None:
        """Makes this process the one that may work on the run."""
        if not self._is_claimed:
            self.enter_context(self._folder.claim())
            self._is_claimed = True

    async def open(self) -> None:
        home = Path(self._folder.origin().home)
        await self.enter_async_context(self._server.running(may_join=not self._is_claimed))
        patience = 30 if self._server.is_ours else 1
        self.redis = await self.enter_async_context(
            Connection.open(self._server.url, patience=patience)
        )
        if not self._server.is_ours:
            return
        export = await self.enter_async_context(exporting_traces(home, self._on_notice))
        self._mirror = Mirror(self.redis, home, export)
        await server.make_ready(self.redis)
        if await queries.run_field(self.redis, self._folder.run_id, "root"):
            await self.recover()
        self.push_async_callback(self._finish)

    async def recover(self) -> None:
        """Pauses a run that nothing works on any more."""
        changed_files = await asyncio.to_thread(self._folder.save_after_a_crash)
        await commands.recover(self.redis, self._folder.run_id, changed_files)

    async def work(self, host: Host, *, uses_api: bool) -> None:
        from agentd_worker.build import build_worker  # most commands need no worker

        self.claim()
        if self._has_worker:
            return
        self._has_worker = True
        own_connection = await self.enter_async_context(Connection.open(self._server.url))
        home = Path(self._folder.origin().home)
        worker = build_worker(self, own_connection, host, home, uses_api=uses_api)
        for duty in (worker.serve(), self._mirror.serve(), self._watch_server()):
            self.push_async_callback(_cancel, asyncio.create_task(self._supervise(duty)))

    async def _watch_server(self) -> None:
        while True:
            self._server.require_running()
            await asyncio.sleep(_CHECK_EVERY)

    async def _supervise(self, duty: Coroutine[Any, Any, None]) -> None:
        """If a duty fails, so does whatever waits for the run."""
        try:
            await duty
        except Exception as error:
            self.redis.break_off(error)

    async def _finish(self) -> None:
        if self._server.answers():
            with suppress(AgentdError):  # the next command that opens the run does the same
                await self.recover()
                status = await queries.run_field(self.redis, self._folder.run_id, "status")
                if await self._mirror.catch_up() and status not in ("running", "paused"):
                    self._folder.mark_finished()


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
