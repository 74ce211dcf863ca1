"""A client's connection to Redis: transitions go in ordered batches, and outages are ridden out."""

import asyncio
import os
import secrets
import socket
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import msgspec
from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from agentd.actors.events import FORMAT
from agentd.errors import AgentdError
from agentd.store.program import lua_program
from agentd.store.refusals import refusal

T = TypeVar("T")
BATCH_SIZE = 128
TIMEOUT = 3.0  # under a lease's five seconds, so a silently dead connection costs no lease
_OUTAGES = (exceptions.ConnectionError, exceptions.TimeoutError, OSError, TimeoutError)
_PASSING = ("BUSY", "LOADING", "MISCONF", "OOM", "MASTERDOWN", "READONLY", "NOREPLICAS")


class _Reply(msgspec.Struct):
    ok: Any = None
    refused: str | None = None
    detail: str = ""
    error: str | None = None


_replies = msgspec.json.Decoder(list[_Reply])


def _is_passing(error: Exception) -> bool:
    unwritable = (exceptions.OutOfMemoryError, exceptions.ReadOnlyError)
    return isinstance(error, _OUTAGES + unwritable) or str(error).startswith(_PASSING)


def without_password(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class Connection:
    """However many actors use it, it holds a handful of sockets."""

    def __init__(self, url: str, patience: float, on_outage: Callable[[str], object]) -> None:
        self.url = url
        self.name = f"{socket.gethostname()[-32:]}-{os.getpid()}-{secrets.token_hex(3)}"
        self._patience, self._on_outage = patience, on_outage
        pool = BlockingConnectionPool.from_url(
            url,
            max_connections=8,
            timeout=None,
            protocol=2,
            decode_responses=True,
            socket_timeout=None,
            socket_connect_timeout=TIMEOUT,
            retry=Retry(NoBackoff(), 0),
        )
        self.redis = Redis.from_pool(pool)
        # Events are read by the thousand, and need none of the client's reshaping.
        self.redis.set_response_callback("XREAD", lambda response, **options: response)
        self._transitions_socket = pool.make_connection()  # type: ignore[no-untyped-call]
        self._queue: deque[tuple[bytes, asyncio.Future[Any]]] = deque()
        self._sender: asyncio.Task[None] | None = None
        self._batches = 0
        self._broken_by: Exception | None = None

    @classmethod
    @asynccontextmanager
    async def open(
        cls, url: str, *, patience: float = 600, on_outage: Callable[[str], object] = lambda _: None
    ) -> AsyncIterator[Self]:
        """Fails at once if Redis cannot be reached now. Later outages may last `patience` s."""
        try:
            self = cls(url, patience, on_outage)
        except ValueError as error:
            raise AgentdError(f"AGENTD_REDIS_URL is not a Redis URL: {error}") from None
        try:
            await self._greet()
            yield self
        finally:
            await self._close()

    def post(self, transition: str, **arguments: Any) -> asyncio.Future[Any]:
        """Queues a transition. All that are posted before the next pause go in one round trip."""
        given = {name: value for name, value in arguments.items() if value is not None}
        future = asyncio.get_running_loop().create_future()
        self._queue.append((msgspec.json.encode((transition, given)), future))
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_all())
        return future

    def break_off(self, error: Exception) -> None:
        """Makes every request from now on fail with this error, in place of waiting for Redis."""
        self._broken_by = error

    async def persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats a request that is safe to repeat, until Redis answers it."""
        began, timeout, delay = time.monotonic(), TIMEOUT, 0.0
        while True:
            if self._broken_by:
                raise self._broken_by
            try:
                async with asyncio.timeout(timeout):
                    return await attempt()
            except (exceptions.RedisError, *_OUTAGES) as error:
                if not _is_passing(error) or time.monotonic() - began > self._patience:
                    raise self._unusable(error) from None
                if not delay:
                    self._on_outage(str(error) or "no answer")
                if isinstance(error, TimeoutError) and timeout < 10:
                    timeout *= 2
            await asyncio.sleep(delay)
            delay = min(delay + 0.05, 0.5)

    async def _greet(self) -> None:
        try:
            async with asyncio.timeout(TIMEOUT):
                stored = await self.redis.get("agentd:format")
        except exceptions.BusyLoadingError:
            stored = await self.persist(partial(self.redis.get, "agentd:format"))
        except (exceptions.RedisError, *_OUTAGES) as error:
            raise self._unusable(error) from None
        if int(stored or FORMAT) > FORMAT:
            raise refusal("newer_format", str(stored))

    def _unusable(self, error: Exception) -> AgentdError:
        return AgentdError(
            f"Cannot use Redis at {without_password(self.url)}: {str(error) or 'no answer'}\n"
            "Check that it is running, and that AGENTD_REDIS_URL has its address and password."
        )

    async def _send_all(self) -> None:
        while self._queue:
            await asyncio.sleep(0)  # what is about to be posted joins this batch
            batch = [self._queue.popleft() for _ in range(min(len(self._queue), BATCH_SIZE))]
            self._batches += 1
            transitions = b"[%s]" % b",".join(encoded for encoded, _ in batch)
            arguments = (b"0", self.name.encode(), b"%d" % self._batches, transitions)
            try:
                raw = await self.persist(partial(self._evaluate, arguments))
                outcomes = [_outcome(r) for r in _replies.decode(raw)]
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                    future.exception()  # whoever posts without waiting is not warned of it
                else:
                    future.set_result(outcome)
        self._sender = None

    async def _evaluate(self, arguments: tuple[bytes, ...]) -> Any:
        text, sha = lua_program()
        try:
            await self._transitions_socket.send_command("EVALSHA", sha, *arguments)
            return await self._transitions_socket.read_response(disable_decoding=True)
        except exceptions.NoScriptError:
            await self._transitions_socket.send_command("EVAL", text, *arguments)
            return await self._transitions_socket.read_response(disable_decoding=True)
        except exceptions.ReadOnlyError:
            await (
                self._transitions_socket.disconnect()
            )  # after a failover, the name leads to the new primary
            raise

    async def _close(self) -> None:
        with suppress(exceptions.RedisError, AgentdError, *_OUTAGES):
            async with asyncio.timeout(TIMEOUT):
                if self._batches:
                    self._patience = min(self._patience, 1)
                    await self.post("leave")
                    await self.redis.delete(f"agentd:receipt:{self.name}")
        if self._sender:
            self._sender.cancel()
        await self._transitions_socket.disconnect(nowait=True)
        await self.redis.aclose()


def _outcome(reply: _Reply) -> Any:
    if reply.error:
        return RuntimeError(f"a transition failed: {reply.error}")
    return refusal(reply.refused, reply.detail) if reply.refused else reply.ok
