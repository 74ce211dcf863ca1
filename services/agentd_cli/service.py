"""What the three services share: JSON logs, health checks, metrics, and a graceful stop."""

import asyncio
import logging
import re
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Protocol

import structlog

from agentd import environment
from agentd.store import server
from agentd.store.connection import Connection
from agentd_cli.output import EXIT_INTERRUPTED, on_stop_signals, prepare_for_long_work
from agentd_worker.tally import Tally

log = logging.getLogger("agentd")
_HEALTHY_FOR = 10.0  # seconds after Redis last answered the service's own loop
_METRICS_HEAD = b"HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\r\n"
_PATIENCE = 12 * 3600  # less than a receipt lives, so that no batch can run twice


class _Service(Protocol):
    def shutdown(self) -> None: ...

    async def serve(self) -> None: ...


class Health:
    """What a service answers on its health port."""

    def __init__(self, port: int | None) -> None:
        self.port = port
        self.tally: Tally | None = None  # a worker's
        self._ticked = time.monotonic()

    def tick(self) -> None:
        self._ticked = time.monotonic()

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, TimeoutError):
            request = await asyncio.wait_for(reader.read(4096), 2)
            if re.match(rb"GET /metrics[ ?]", request):
                writer.write(_METRICS_HEAD + await self._metrics())
            else:
                healthy = time.monotonic() - self._ticked < _HEALTHY_FOR
                writer.write(b"HTTP/1.0 %s\r\n\r\n" % (b"200 OK" if healthy else b"503 No Redis"))
        writer.close()

    async def _metrics(self) -> bytes:
        from agentd_cli import metrics

        return await metrics.render(self.tally)


@asynccontextmanager
async def connect_as_a_service(name: str) -> AsyncIterator[Connection]:
    """Sets up the logs, and connects to a Redis that is safe to use."""

    def on_outage(why: str) -> None:
        log.warning("waiting for Redis", extra={"reason": why})

    url = environment.cluster_url(f"`agentd {name}`")
    _log_as_json(name)
    async with Connection.open(url, patience=_PATIENCE, on_outage=on_outage) as redis:
        redis.waits_for_room = True
        await server.make_ready(redis)
        yield redis


def _log_as_json(name: str) -> None:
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


async def serve(service: _Service, health: Health, **about: object) -> int:
    """The first signal lets it finish what it has begun, and the second does not."""
    serving, signals = asyncio.create_task(service.serve()), 0

    def stop() -> None:
        nonlocal signals
        signals += 1
        log.info("stopping")
        service.shutdown()
        if signals > 1:
            serving.cancel()

    on_stop_signals(stop)
    if health.port:
        await asyncio.start_server(health.answer, port=health.port)
    prepare_for_long_work()
    log.info("started", extra=about)
    with suppress(asyncio.CancelledError):
        await serving
    return EXIT_INTERRUPTED if signals > 1 else 0
