"""Putting a worker together from its parts."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from agentd import environment
from agentd.store.connection import Connection
from agentd.tools.host import Host
from agentd.tools.toolbox import Toolbox
from agentd_worker.context import WorkerContext
from agentd_worker.worker import Worker

CONCURRENCY = 1000


def build_worker(
    stack: AsyncExitStack,
    redis: Connection,
    host: Host,
    watcher_home: Path,
    *,
    concurrency: int = CONCURRENCY,
    uses_api: bool = True,
    on_tick: Callable[[], object] = lambda: None,
) -> Worker:
    """Give it a `redis` of its own: closing that hands its actors on. `stack` closes the rest."""
    api = None
    if uses_api and environment.has_api_key():
        from agentd_worker.model.anthropic import AnthropicApi  # the SDK is slow to import

        api = AnthropicApi(concurrency)
        stack.push_async_callback(api.close)
    return Worker(WorkerContext(redis, Toolbox(host, watcher_home), api), concurrency, on_tick)
