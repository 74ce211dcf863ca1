"""Embedded mode, from inside: the same worker and watcher as a cluster's, in this process."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentd import environment
from agentd.client import Client
from agentd.store import commands, queries
from agentd.store.connection import Connection
from agentd.tools.host import Host
from agentd_cli.output import prepare_for_long_work
from agentd_cli.run_folder import RunFolder
from agentd_watcher.mirror import Mirror

if TYPE_CHECKING:
    from agentd_worker.worker import Worker

CONCURRENCY = 1000


async def make_worker(
    stack: AsyncExitStack,
    url: str,
    host: Host,
    home: Path,
    *,
    concurrency: int = CONCURRENCY,
    uses_api: bool = True,
    on_tick: Callable[[], object] = lambda: None,
    **connection: Any,
) -> "Worker":
    from agentd.tools.toolbox import Toolbox
    from agentd_worker.context import WorkerContext
    from agentd_worker.worker import Worker

    api = None
    if uses_api and environment.has_api_key():
        from agentd_worker.model.anthropic import AnthropicApi  # the SDK is slow to import

        api = AnthropicApi(concurrency)
        stack.push_async_callback(api.close)
    redis = await stack.enter_async_context(Connection.open(url, **connection))
    return Worker(WorkerContext(redis, Toolbox(host, home), api), concurrency, on_tick)


@asynccontextmanager
async def stored_run(folder: RunFolder) -> AsyncIterator[tuple[Connection, Mirror]]:
    """For a Redis that this process has just started. In the end, all its events are mirrored."""
    await folder.until_ready()
    async with Connection.open(folder.url, patience=30) as redis:
        mirror = Mirror(redis, Path(folder.origin().home))
        if await queries.run_field(redis, folder.run_id, "root"):
            await commands.recover(redis, folder.run_id, folder.save_after_a_crash())
        try:
            yield redis, mirror
        finally:
            folder.save_after_a_crash()  # a second interrupt leaves no worker to do it
            if folder.answers() and await mirror.catch_up():
                status = await queries.run_field(redis, folder.run_id, "status")
                if status not in ("running", "paused"):
                    folder.mark_finished()


async def work_on(
    folder: RunFolder, host: Host, command: Callable[[Client], Awaitable[int]], *, uses_api: bool
) -> int:
    """Runs the command while a worker and a watcher serve the run. Nothing is left running."""
    logging.basicConfig(format="%(message)s")
    async with AsyncExitStack() as stack:
        stack.enter_context(folder.claim())
        await stack.enter_async_context(folder.server())
        redis, mirror = await stack.enter_async_context(stored_run(folder))
        home = Path(folder.origin().home)
        worker = await make_worker(stack, folder.url, host, home, uses_api=uses_api)
        prepare_for_long_work()
        duties = (command(Client(redis)), worker.serve(), mirror.serve(), folder.until_lost())
        tasks: list[asyncio.Future[int | None]] = [asyncio.ensure_future(duty) for duty in duties]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return done.pop().result() or 0
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
