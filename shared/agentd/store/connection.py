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
from agentd.store.replicas import Acknowledgements, HeldReply

T = TypeVar("T")
BATCH_SIZE = 128
TIMEOUT = 3.0  # under a lease's five seconds, so a silently dead connection costs no lease
_OUTAGES = (exceptions.ConnectionError, exceptions.TimeoutError, OSError, TimeoutError)
_CONTAINED = "The run that it was for has been ended, and `agentd show` gives the cause."
_PASSING = ("BUSY", "LOADING", "MISCONF", "OOM", "MASTERDOWN", "READONLY", "NOREPLICAS")
IN_CLUSTER_MODE = (
    "This Redis runs in cluster mode, which agentd cannot use. Give it one primary, with"
    " cluster-enabled no."
)
FULL = (
    "Redis is full: it has reached its maxmemory, so runs stand still. Raise maxmemory, or make"
    " room with `agentd rm RUN` or a shorter AGENTD_RETENTION on the watcher."
)


class TransitionFailed(AgentdError):
    """A transition met an unexpected error. Redis has failed the run that it was about."""


class _Reply(msgspec.Struct):
    ok: Any = None
    refused: str | None = None
    detail: str = ""
    error: str | None = None
    needs_replica: bool = False
    lost_writes: bool = False


_replies = msgspec.json.Decoder(list[_Reply])


def _is_passing(error: Exception) -> bool:
    unwritable = (exceptions.OutOfMemoryError, exceptions.ReadOnlyError)
    said = str(error).rpartition("caused error: ")[2]  # a pipeline puts its command before that
    return isinstance(error, _OUTAGES + unwritable) or said.startswith(_PASSING)


def _reason(error: Exception) -> str:
    return FULL if isinstance(error, exceptions.OutOfMemoryError) else str(error) or "no answer"


def without_password(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class Connection:
    """However many actors use it, it holds a handful of sockets."""

    def __init__(self, url: str, patience: float, on_outage: Callable[[str], object]) -> None:
        self.url = url
        self._advice = (
            "Check that it is running, and that AGENTD_REDIS_URL has its address and password."
        )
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
        self._reported = ("", 0.0)  # the last outage, and when
        self._broken_by: Exception | None = None
        self.receipt = f"agentd:receipt:{self.name}"
        self._acknowledgements = Acknowledgements(self)
        self.waits_for_room = False  # a service waits while Redis is full, and a command says so
        self.on_lost_writes: Callable[[], object] = lambda: None

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        url: str,
        *,
        patience: float = 600,
        on_outage: Callable[[str], object] = lambda _: None,
        advice: str | None = None,  # what to do if Redis cannot be used, if it is not a cluster's
    ) -> AsyncIterator[Self]:
        """Fails at once if Redis cannot be reached now. Later outages may last `patience` s."""
        try:
            self = cls(url, patience, on_outage)
        except ValueError as error:
            raise AgentdError(f"AGENTD_REDIS_URL is not a Redis URL: {error}") from None
        self._advice = advice or self._advice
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

    def report_outage(self, reason: str) -> None:
        """Requests that meet the same outage report it once a minute in all."""
        if reason != self._reported[0] or time.monotonic() - self._reported[1] > 60:
            self._reported = (reason, time.monotonic())
            self._on_outage(reason)

    async def persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats a request that is safe to repeat, until Redis answers it."""
        waited, timeout, delay = 0.0, TIMEOUT, 0.0
        while True:
            began = time.monotonic()
            if self._broken_by:
                raise self._broken_by
            try:
                async with asyncio.timeout(timeout):
                    return await attempt()
            except (exceptions.RedisError, *_OUTAGES) as error:
                # Any time beyond the timeout has passed while this process was suspended.
                waited += min(time.monotonic() - began, timeout) + delay
                if isinstance(error, exceptions.OutOfMemoryError) and not self.waits_for_room:
                    raise AgentdError(FULL) from None
                if not _is_passing(error) or (delay and waited > self._patience):
                    raise self._unusable(error) from None
                if not delay:
                    self.report_outage(_reason(error))
                if isinstance(error, exceptions.ReadOnlyError):
                    await self._leave_former_primary()
                if isinstance(error, TimeoutError) and timeout < 10:
                    timeout *= 2
            await asyncio.sleep(delay)
            delay = min(delay + 0.05, 0.5)

    async def _leave_former_primary(self) -> None:
        """After a failover, the same address leads to the new one."""
        await self._transitions_socket.disconnect()
        await self.redis.connection_pool.disconnect()

    async def _greet(self) -> None:
        try:
            async with asyncio.timeout(TIMEOUT):
                stored = await self.redis.get("agentd:format")
        except exceptions.BusyLoadingError:
            stored = await self.persist(partial(self.redis.get, "agentd:format"))
        except (exceptions.AskError, exceptions.ClusterDownError):
            raise AgentdError(IN_CLUSTER_MODE) from None
        except (exceptions.RedisError, *_OUTAGES) as error:
            raise self._unusable(error) from None
        if str(stored).isdecimal() and int(str(stored)) > FORMAT:
            raise refusal("newer_format", str(stored))

    def _unusable(self, error: Exception) -> AgentdError:
        if "WRONGTYPE" in str(error):
            return AgentdError(f"One of agentd's keys in Redis has been overwritten: {error}")
        return AgentdError(
            f"Cannot use Redis at {without_password(self.url)}: {_reason(error)}\n{self._advice}"
        )

    async def _send_all(self) -> None:
        while self._queue:
            await asyncio.sleep(0)  # what is about to be posted joins this batch
            batch = [self._queue.popleft() for _ in range(min(len(self._queue), BATCH_SIZE))]
            self._batches += 1
            transitions = b"[%s]" % b",".join(encoded for encoded, _ in batch)
            arguments = (b"0", self.name.encode(), b"%d" % self._batches, transitions)
            try:
                replies = _replies.decode(await self.persist(partial(self._evaluate, arguments)))
                answered = list(zip(batch, replies, strict=True))
            except Exception as error:
                for _, future in batch:
                    _fail(future, error)
                continue
            if replies[0].lost_writes:
                self.on_lost_writes()
            for (_, future), reply in answered:
                self._deliver(future, reply)
        self._sender = None

    def _deliver(self, future: asyncio.Future[Any], reply: _Reply) -> None:
        if reply.error:
            _fail(
                future, TransitionFailed(f"A step in Redis has failed: {reply.error}. {_CONTAINED}")
            )
        elif reply.refused:
            _fail(future, refusal(reply.refused, reply.detail))
        elif reply.needs_replica:
            self._acknowledgements.hold_back(HeldReply(self._batches, future, reply.ok))
        elif not future.cancelled():
            future.set_result(reply.ok)

    async def _evaluate(self, arguments: tuple[bytes, ...]) -> Any:
        text, sha = lua_program()
        try:
            await self._transitions_socket.send_command("EVALSHA", sha, *arguments)
            return await self._transitions_socket.read_response(disable_decoding=True)
        except exceptions.NoScriptError:
            await self._transitions_socket.send_command("EVAL", text, *arguments)
            return await self._transitions_socket.read_response(disable_decoding=True)

    async def _close(self) -> None:
        with suppress(exceptions.RedisError, AgentdError, *_OUTAGES):
            async with asyncio.timeout(TIMEOUT):
                if self._batches:
                    self._patience = min(self._patience, 1)
                    await self.post("leave")
                    await self.redis.delete(self.receipt)
        if self._sender:
            self._sender.cancel()
        self._acknowledgements.close()
        await self._transitions_socket.disconnect(nowait=True)
        await self.redis.aclose()


def _fail(future: asyncio.Future[Any], error: Exception) -> None:
    if not future.cancelled():
        future.set_exception(error)
        future.exception()  # whoever posts without waiting is not warned of it
