"""Keeping a client's claims on calls while the user's code blocks its event loop.

Otherwise they would lapse as if it had died, and a call that is safe to repeat would run again.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agentd.errors import AgentdError
from agentd.store.connection import Connection

_LOOK_EVERY = 1.0  # seconds


@contextmanager
def excused_while_blocked(redis: Connection) -> Iterator[None]:
    """Within this block, a thread watches the running event loop."""
    loop, has_ended = asyncio.get_running_loop(), threading.Event()

    def watch() -> None:
        while not has_ended.wait(_LOOK_EVERY):
            has_answered = threading.Event()
            with suppress(RuntimeError):  # the loop has just been closed
                loop.call_soon_threadsafe(has_answered.set)
            while not has_answered.wait(_LOOK_EVERY) and not has_ended.is_set():
                asyncio.run(_excuse(redis.url, redis.name))

    threading.Thread(target=watch, name="agentd-claims", daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()


async def _excuse(url: str, client: str) -> None:
    with suppress(AgentdError):
        async with Connection.open(url, patience=0) as redis:
            await redis.post("excuse_function_server", server=client)
