"""Takes calls from a toolchain's queue, runs them, and commits their outcomes."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from agentd.actors.live_text import Drafts
from agentd.store.refusals import LeaseLost
from agentd.store.runner_queue import RunnerQueue
from agentd.tools.call_context import WorkspaceCall
from agentd.tools.toolbox import Toolbox

log = logging.getLogger(__name__)
RENEWAL = 1.0


class Runner:
    def __init__(
        self,
        queue: RunnerQueue,
        toolbox: Toolbox,
        toolchain: str,
        concurrency: int,
        on_tick: Callable[[], object],
    ) -> None:
        self._queue, self._toolbox, self._toolchain = queue, toolbox, toolchain
        self._concurrency, self._on_tick = concurrency, on_tick
        self._shutting_down = False

    def shutdown(self) -> None:
        """Lets the calls under way finish. Then `serve` returns."""
        self._shutting_down = True

    async def serve(self) -> None:
        calls: set[asyncio.Task[None]] = set()
        drafts = Drafts()
        publishing = asyncio.create_task(self._queue.publish(drafts))
        next_tick = 0.0
        try:
            while calls or not self._shutting_down:
                if time.monotonic() >= next_tick:
                    next_tick = time.monotonic() + RENEWAL
                    await self._queue.tick(self._toolchain)
                    self._on_tick()
                if self._shutting_down or len(calls) >= self._concurrency:
                    await asyncio.wait(calls, timeout=RENEWAL, return_when=asyncio.FIRST_COMPLETED)
                elif job := await self._queue.receive(self._toolchain):
                    serving = serve_call(self._queue, self._toolbox, *job, drafts)
                    calls.add(asyncio.create_task(serving))
                for call in [call for call in calls if call.done()]:
                    calls.remove(call)
                    if error := call.exception():
                        log.error("a call failed", exc_info=error)
        finally:
            publishing.cancel()
            for call in calls:
                call.cancel()
            await asyncio.gather(*calls, return_exceptions=True)


async def serve_call(
    queue: RunnerQueue, toolbox: Toolbox, actor_id: str, call_id: str, drafts: Drafts
) -> None:
    """If the actor is cancelled, or the call given up, its command is stopped."""
    with suppress(LeaseLost):
        request = msgspec.json.decode(await queue.claim(actor_id, call_id), type=WorkspaceCall)
        log.info("running a call", extra={"actor_id": actor_id, "tool": request.tool})
        drafts.attach(request.run_id, actor_id)
        running = asyncio.create_task(toolbox.run(request))
        try:
            while not (await asyncio.wait([running], timeout=RENEWAL))[0]:
                await queue.renew(actor_id, call_id)
            await queue.commit(actor_id, call_id, msgspec.json.encode(running.result()).decode())
        finally:
            running.cancel()
