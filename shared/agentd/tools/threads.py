"""Blocking work, kept off the event loop so that it never stalls a heartbeat."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
_threads = ThreadPoolExecutor(32)  # many may wait for one save, and others must get past them


async def in_a_thread(work: Callable[[], T]) -> T:
    """A cancelled caller still waits for it, so that no file changes after a call has ended."""
    running = asyncio.get_running_loop().run_in_executor(_threads, work)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.wait([running])
        running.exception()
        raise
