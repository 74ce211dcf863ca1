"""A private Redis while this process has it open, and perhaps works on its runs."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from agentd import environment
from agentd.actors.events import Event, RunCompleted
from agentd.actors.outcome import UNFINISHED
from agentd.backend import OnNotice
from agentd.errors import AgentdError
from agentd.store import commands, queries, server
from agentd.store.connection import Connection
from agentd.store.function_server import serving_functions
from agentd.store.refusals import Refused
from agentd.tools.host import Host
from agentd.tools.served_functions import ServedFunctions
from agentd_embedded.redis_process import RedisProcess
from agentd_embedded.run_folder import Origin, RunFolder
from agentd_embedded.server_folder import ServerFolder
from agentd_watcher.mirror import Mirror
from agentd_watcher.traces.exporter import exporting_traces

if TYPE_CHECKING:
    from agentd_worker.worker import Worker

_CHECK_EVERY = 0.2  # seconds between two looks at the server, or at who works on its runs
_PATIENCE = 30  # seconds for which the server may be silent
_GRACE = 60  # seconds for which a client that leaves waits for the calls under way


class Session:
    """One process at a time works on a server's runs. Others use it as they would a cluster.

    Closing the session leaves nothing running, and all the events mirrored.
    """

    redis: Connection

    def __init__(
        self, folder: ServerFolder, origin: Origin, functions: ServedFunctions, on_notice: OnNotice
    ) -> None:
        self._stack, self._functions = AsyncExitStack(), functions
        self._folder, self._origin, self._on_notice = folder, origin, on_notice
        self._server = RedisProcess(folder, origin.root, on_notice)
        self.own_runs: set[str] = set()  # those that this process sees to
        # Those of them that no other process has had since, and so interrupted by leaving.
        self.runs_worked_on_throughout: set[str] = set()
        self._working: asyncio.Task[None] | None = None
        self._worker: Worker | None = None
        self._has_tried_to_work = asyncio.Event()

    @property
    def has_the_worker(self) -> bool:
        return self._worker is not None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Self]:
        async with self._stack:
            try:
                await self._open()
            except OSError as error:
                raise AgentdError(f"{self._folder.path} cannot be opened: {error}") from None
            yield self

    async def _open(self) -> None:
        self._stack.callback(self._server.stop)
        self.redis = await self._connect()
        home = Path(self._origin.home)
        self._export = await self._stack.enter_async_context(
            exporting_traces(home, self._on_notice)
        )
        self._mirror = Mirror(self.redis, home, self._on_written)
        self._stack.push_async_callback(_cancel, self._start_duty(self._keep_server_running()))
        await server.make_ready(self.redis)
        await self._recover_if_unattended()
        self._stack.push_async_callback(self._finish)
        await self._stack.enter_async_context(serving_functions(self.redis, self._functions))

    def _new_connection(self) -> AbstractAsyncContextManager[Connection]:
        advice = f"Its files are in {self._folder.path}. Check that their disk has room."
        return Connection.open(self._server.url, patience=_PATIENCE, advice=advice)

    async def _connect(self) -> Connection:
        while True:
            await self._server.ensure_running()
            try:
                return await self._stack.enter_async_context(self._new_connection())
            except AgentdError:
                # A server that listens may yet fail to load, or go with the process that has it.
                await asyncio.sleep(_CHECK_EVERY)
                if self._server.answers():
                    raise

    async def _keep_server_running(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_EVERY)
            try:
                await self._server.ensure_running()
            except AgentdError as error:
                run_id = next(iter(self.own_runs)) if len(self.own_runs) == 1 else "RUN"
                advice = f"What it had stored is kept. To go on: agentd resume {run_id}"
                raise AgentdError(f"{error}\n{advice}") from None

    async def work_on(self, run_id: str, host: Host, *, uses_api: bool) -> None:
        """If another process has the worker, this one takes over when that one leaves."""
        self.own_runs.add(run_id)
        if not self._working:
            self._working = self._start_duty(self._work(host, uses_api=uses_api))
            self._working.add_done_callback(lambda _: self._has_tried_to_work.set())
            self._stack.push_async_callback(_cancel, self._working)
        await self._has_tried_to_work.wait()
        if self.has_the_worker:
            self.runs_worked_on_throughout.add(run_id)

    async def _work(self, host: Host, *, uses_api: bool) -> None:
        from agentd_worker.build import build_worker  # most commands need no worker

        while not (claim := self._folder.claim()):
            await asyncio.sleep(_CHECK_EVERY)
            if self._folder.is_worked_on():  # for longer than a look at the lock takes
                self._has_tried_to_work.set()
        async with AsyncExitStack() as stack:
            stack.enter_context(claim)
            await self._recover(await self._running_runs(), going_on=self.own_runs)
            redis = await stack.enter_async_context(self._new_connection())
            home = Path(self._origin.home)
            self._worker = build_worker(
                stack, redis, host, home, uses_api=uses_api, functions=self._functions
            )
            stack.push_async_callback(_cancel, self._start_duty(self._mirror.serve()))
            self._has_tried_to_work.set()
            await self._worker.serve()

    async def let_calls_finish(self) -> None:
        """Interrupts this process's runs, and waits a while for the calls under way."""
        if not self._worker or not self._working or self._working.done():
            return
        with suppress(AgentdError):
            for run_id in await self._running_runs() & self.own_runs:
                with suppress(Refused):  # it has finished meanwhile
                    await commands.interrupt(self.redis, run_id)
            self._worker.shutdown()
            await asyncio.wait([self._working], timeout=_GRACE)

    async def write_events(self) -> bool:
        """Gives whether all that has happened is in the files."""
        return self._origin.has_lost_its_home or await self._mirror.catch_up()

    def _on_written(self, events: list[Event]) -> None:
        self._export(events)
        if isinstance(events[-1], RunCompleted):
            RunFolder(events[-1].run_id).mark_finished()

    async def _running_runs(self) -> set[str]:
        statuses = await queries.run_statuses(self.redis)
        return {run_id for run_id, status in statuses.items() if status == "running"}

    async def _recover_if_unattended(self, only: set[str] | None = None) -> None:
        if claim := self._folder.claim():
            with claim:
                running = await self._running_runs()
                await self._recover(running if only is None else running & only, going_on=set())

    async def _recover(self, run_ids: set[str], *, going_on: set[str]) -> None:
        """Pauses runs that nothing works on any more, but for those `going_on`."""
        changed = {id: await asyncio.to_thread(RunFolder(id).save_after_a_crash) for id in run_ids}
        for run_id, files in changed.items():
            await commands.recover(self.redis, run_id, files, goes_on=run_id in going_on)

    def _start_duty(self, duty: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """If a duty fails, so does whatever waits for a run."""

        def report(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self.redis.break_off(error)

        task = asyncio.create_task(duty)
        task.add_done_callback(report)
        return task

    async def _finish(self) -> None:
        with suppress(AgentdError):  # the next command that opens the server does the same
            await self._server.ensure_running()
            await self._recover_if_unattended(only=self.own_runs)
            if not await self.write_events():
                return
            for run_id, status in (await queries.run_statuses(self.redis)).items():
                if status not in UNFINISHED:
                    RunFolder(run_id).mark_finished()

    async def run_of(self, actor_id: str) -> str | None:
        return await queries.actor_field(self.redis, actor_id, "run")

    async def purge(self) -> None:
        """Makes a shared server forget the runs whose retention has passed."""
        await commands.purge(self.redis, environment.retention())


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
