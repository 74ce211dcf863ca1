"""Putting a worker together from its parts."""

import resource
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from agentd import environment
from agentd.large_imports import exit_quickly_if_safe, with_fewer_collections, without_collections
from agentd.store.connection import Connection
from agentd.tools.host import Host
from agentd.tools.served_functions import ServedFunctions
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
    functions: ServedFunctions | None = None,
    on_tick: Callable[[], object] = lambda: None,
) -> Worker:
    """Give it a `redis` of its own: closing that hands its actors on. `stack` closes the rest."""
    api = None
    if uses_api and environment.has_api_key():
        with without_collections():
            from agentd_worker.model.anthropic import AnthropicApi  # the SDK is slow to import

        exit_quickly_if_safe()
        stack.enter_context(with_fewer_collections())
        api = AnthropicApi(concurrency)
        stack.push_async_callback(api.close)
    _allow_many_open_files()
    context = WorkerContext(redis, Toolbox(host, watcher_home), api, functions or ServedFunctions())
    return Worker(context, concurrency, on_tick)


def _allow_many_open_files() -> None:
    """Each open call is a socket."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
