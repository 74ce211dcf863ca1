"""Carrying live text from workers and runners to whoever looks at a run. Any of it may be lost."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec
from redis import RedisError

from agentd.actors.live_text import Drafts
from agentd.store.connection import TIMEOUT, Connection
from agentd.text import well_formed

PAUSE = 0.25  # seconds between two publications
_IDLE_PAUSE = 1.0  # and between two looks at whether anybody listens


def _channel(run_id: str) -> str:
    return f"agentd:live:{run_id}"


async def publish(redis: Connection, drafts: Drafts) -> None:
    """Publishes the drafts of each run that somebody listens to, until it is cancelled."""
    while True:
        has_listeners = False
        with suppress(RedisError, OSError, TimeoutError):
            async with asyncio.timeout(TIMEOUT):
                has_listeners = await _publish_once(redis, drafts)
        await asyncio.sleep(PAUSE if has_listeners else _IDLE_PAUSE)


async def _publish_once(redis: Connection, drafts: Drafts) -> bool:
    """Gives whether anybody listens."""
    if not (run_ids := list({writer.run_id for writer in drafts.open})):
        return False
    counts = await redis.redis.pubsub_numsub(*map(_channel, run_ids))
    watched = [run_id for run_id, (_, count) in zip(run_ids, counts, strict=True) if count]
    for run_id in watched:
        if tails := {actor: well_formed(tail) for actor, tail in drafts.tails(run_id).items()}:
            await redis.redis.publish(_channel(run_id), msgspec.json.encode(tails))
    return bool(watched)


async def listen(
    redis: Connection, run_id: str, on_tails: Callable[[dict[str, str]], object]
) -> None:
    """Calls `on_tails` with each publication, by actor, until it is cancelled."""
    while True:
        with suppress(RedisError, OSError, TimeoutError):
            async with redis.redis.pubsub(ignore_subscribe_messages=True) as channel:
                await channel.subscribe(_channel(run_id))
                async for message in channel.listen():
                    on_tails(msgspec.json.decode(message["data"], type=dict[str, str]))
        await asyncio.sleep(_IDLE_PAUSE)
