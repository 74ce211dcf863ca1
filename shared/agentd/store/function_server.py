"""Claims the calls of this process's functions, runs them, and commits their results."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import msgspec
from msgspec import Struct

from agentd.actors.functions import FunctionCall
from agentd.errors import AgentdError
from agentd.store import bell
from agentd.store.blocked_loop import excused_while_blocked
from agentd.store.connection import Connection
from agentd.store.encoding import json_text
from agentd.store.refusals import LeaseLost
from agentd.tools.served_functions import ServedFunctions

MOST_AT_ONCE = 256
_RENEWAL = 1.0
_GRACE = 60  # seconds for which a process that leaves waits for the calls under way


class _Reply(Struct, frozen=True):
    claimed: list[str] = []  # each a FunctionCall
    lost: list[str] = []  # the ids of calls that are no longer wanted


class FunctionServer:
    def __init__(
        self,
        redis: Connection,
        functions: ServedFunctions,
        concurrency: int = MOST_AT_ONCE,
        on_tick: Callable[[], object] = lambda: None,
    ) -> None:
        self._redis, self._functions = redis, functions
        self._concurrency, self._on_tick = min(concurrency, MOST_AT_ONCE), on_tick
        self._running: dict[asyncio.Task[None], FunctionCall] = {}
        self._has_news = asyncio.Event()
        functions.on_new.append(self._has_news.set)  # Redis has to know before the first call
        self._shutting_down = False
        self._next_renewal = 0.0

    def shutdown(self) -> None:
        """Lets the calls under way finish. Then `serve` returns."""
        self._shutting_down = True
        self._has_news.set()

    async def serve(self) -> None:
        while not self._functions.by_name:
            await self._has_news.wait()
            self._has_news.clear()
        with excused_while_blocked(self._redis):
            await self._serve()

    async def _serve(self) -> None:
        listening = asyncio.create_task(
            bell.listen(self._redis, "agentd:functions", self._has_news.set)
        )
        try:
            while self._running or not self._shutting_down:
                self._has_news.clear()
                with suppress(AgentdError):  # whoever waits for a run is told of an outage
                    await self._claim_and_renew()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RENEWAL):
                        await self._has_news.wait()
            with suppress(AgentdError):
                await self._claim_and_renew()  # says that this process serves nothing any more
        finally:
            for task in (tasks := [listening, *self._running]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _claim_and_renew(self) -> None:
        to_renew = []
        if time.monotonic() >= self._next_renewal:
            self._next_renewal = time.monotonic() + _RENEWAL
            to_renew = [{"actor": call.actor_id, "id": call.id} for call in self._running.values()]
        raw = await self._redis.post(
            "serve_functions",
            names=[] if self._shutting_down else list(self._functions.by_name),
            room=self._concurrency - len(self._running),
            renew=to_renew,
        )
        self._on_tick()
        reply = msgspec.convert(raw or {}, _Reply)
        for task, call in self._running.items():
            if call.id in reply.lost:
                task.cancel()
        for request in reply.claimed:
            call = msgspec.json.decode(request, type=FunctionCall)
            task = asyncio.create_task(self._run(call))
            self._running[task] = call
            task.add_done_callback(self._forget)

    async def _run(self, call: FunctionCall) -> None:
        result = json_text(await self._functions.by_name[call.function].serve(call))
        with suppress(LeaseLost, AgentdError):
            await self._redis.post(
                "return_function", actor=call.actor_id, id=call.id, result=result
            )

    def _forget(self, task: asyncio.Task[None]) -> None:
        if self._shutting_down or len(self._running) >= self._concurrency:
            self._has_news.set()
        del self._running[task]


@asynccontextmanager
async def serving_functions(redis: Connection, functions: ServedFunctions) -> AsyncIterator[None]:
    """Leaving waits a while for the calls under way, unless it is by cancellation or Ctrl-C."""
    server = FunctionServer(redis, functions)
    serving = asyncio.create_task(server.serve())

    async def let_calls_finish() -> None:
        if functions.by_name:
            server.shutdown()
            await asyncio.wait([serving], timeout=_GRACE)

    try:
        yield
    except Exception:
        await let_calls_finish()
        raise
    else:
        await let_calls_finish()
    finally:
        serving.cancel()
        await asyncio.wait([serving])
