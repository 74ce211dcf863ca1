"""The commands `worker`, `watcher` and `runner`: JSON logs, health checks, and a graceful stop."""

import asyncio
import logging
import signal
import sys
import time
from contextlib import AsyncExitStack, suppress
from typing import Any, Protocol

import structlog

from agentd import environment
from agentd.actors.events import Event
from agentd.errors import AgentdError
from agentd.store import server
from agentd.store.connection import Connection
from agentd_cli.output import EXIT_INTERRUPTED, emit, prepare_for_long_work

log = logging.getLogger("agentd")
_HEALTHY_FOR = 10.0  # seconds after Redis last answered the service's own loop
_AS_A_SERVICE: dict[str, Any] = {
    "patience": 12 * 3600,  # less than a receipt lives, so that no batch can run twice
    "on_outage": lambda why: log.warning("waiting for Redis", extra={"reason": why}),
}


class _Service(Protocol):
    def shutdown(self) -> None: ...

    async def serve(self) -> None: ...


class _Health:
    def __init__(self) -> None:
        self._ticked = time.monotonic()

    def tick(self) -> None:
        self._ticked = time.monotonic()

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, TimeoutError):
            await asyncio.wait_for(reader.read(4096), 2)
            healthy = time.monotonic() - self._ticked < _HEALTHY_FOR
            writer.write(b"HTTP/1.0 %s\r\n\r\n" % (b"200 OK" if healthy else b"503 No Redis"))
        writer.close()


async def _begin(name: str) -> str:
    """Sets up the logs, and gives the URL of a Redis that is safe to use."""
    url = environment.cluster_url(f"`agentd {name}`")
    formatter = structlog.stdlib.ProcessorFormatter(
        processors=[
            structlog.stdlib.add_log_level,
            structlog.stdlib.ExtraAdder(),
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.JSONRenderer(),
        ]
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    for own in ("agentd", f"agentd_{name}"):
        logging.getLogger(own).setLevel(logging.INFO)
    async with Connection.open(url) as redis:
        await server.require_safe(redis)
    return url


async def _serve(service: _Service, health: _Health, port: int | None, **about: object) -> int:
    """The first signal lets it finish what it has begun, and the second does not."""
    serving, signals = asyncio.create_task(service.serve()), 0

    def stop() -> None:
        nonlocal signals
        signals += 1
        log.info("stopping")
        service.shutdown()
        if signals > 1:
            serving.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    if port:
        await asyncio.start_server(health.answer, port=port)
    prepare_for_long_work()
    log.info("started", extra=about)
    with suppress(asyncio.CancelledError):
        await serving
    return EXIT_INTERRUPTED if signals > 1 else 0


async def worker(
    concurrency: int, port: int | None, *, unsandboxed: bool, mcp_commands: bool
) -> int:
    from agentd.tools.toolbox import this_host
    from agentd_cli.engine import make_worker

    url, health = await _begin("worker"), _Health()
    host = this_host(
        environment.workspace_root(), unsandboxed=unsandboxed, mcp_commands=mcp_commands
    )
    if not host.has_key:
        log.warning("ANTHROPIC_API_KEY is not set, so only scripted runs will work")
    if host.sandbox_problem:
        log.warning("bash is left out: %s", host.sandbox_problem)
    async with AsyncExitStack() as stack:
        service = await make_worker(
            stack,
            url,
            host,
            environment.home(),
            concurrency=concurrency,
            on_tick=health.tick,
            **_AS_A_SERVICE,
        )
        return await _serve(service, health, port, workspace=host.root, concurrency=concurrency)


async def watcher(port: int | None) -> int:
    from agentd_watcher.mirror import Mirror, prepare
    from agentd_watcher.views.lines import event_line

    def print_lines(events: list[Event]) -> None:
        with suppress(OSError):  # the files matter more than the console
            if lines := [line for line in map(event_line, events) if line]:
                emit("\n".join(lines))

    url, health, home = await _begin("watcher"), _Health(), environment.home()
    prepare(home)
    async with Connection.open(url, **_AS_A_SERVICE) as redis:
        mirror = Mirror(redis, home, print_lines, environment.retention(), health.tick)
        return await _serve(mirror, health, port, home=str(home))


async def runner(toolchain: str, concurrency: int, port: int | None, *, unsandboxed: bool) -> int:
    from agentd.store.runner_queue import RunnerQueue
    from agentd.tools.toolbox import Toolbox, this_host
    from agentd_runner.runner import Runner

    if toolchain == "base":
        raise AgentdError(
            "The toolchain `base` is the worker itself. Give this runner another name."
        )
    url, health = await _begin("runner"), _Health()
    host = this_host(environment.workspace_root(), unsandboxed=unsandboxed)
    if host.sandbox_problem:
        log.warning("bash cannot run: %s", host.sandbox_problem)
    async with Connection.open(url, **_AS_A_SERVICE) as redis:
        service = Runner(
            RunnerQueue(redis),
            Toolbox(host, environment.home()),
            toolchain,
            concurrency,
            health.tick,
        )
        return await _serve(service, health, port, workspace=host.root, toolchain=toolchain)
