"""Being told that there may be work. A ring can be lost, so listeners also look now and then."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from redis import RedisError

from agentd.store.connection import Connection

_PATIENCE = 60.0  # a subscription is made anew this often, in case it has died silently


async def listen(redis: Connection, channel: str, on_ring: Callable[[], object]) -> None:
    while True:
        with suppress(RedisError, OSError, TimeoutError):
            async with redis.redis.pubsub() as bell, asyncio.timeout(_PATIENCE):
                await bell.subscribe(channel)
                async for _ in bell.listen():
                    on_ring()
        await asyncio.sleep(0.1)
