"""Deleting a finished run from Redis before its retention has passed."""

import asyncio
from contextlib import suppress

from agentd.quantities import MAX_SECONDS
from agentd.store import commands, queries
from agentd.store.connection import Connection

_REMOVED = "agentd:removed"
_PATIENCE = 2.0  # seconds that a watcher gets to finish writing; there may be none


async def remove_run(redis: Connection, run_id: str) -> None:
    if await queries.run_field(redis, run_id, "status") not in ("running", "paused"):
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                while run_id in await queries.unmirrored_runs(redis):
                    await asyncio.sleep(0.05)
    await redis.post("remove_run", run=run_id)
    await commands.purge(redis, retention=MAX_SECONDS)  # only a removed run counts as that old


async def removed_runs(redis: Connection) -> list[str]:
    """Those whose files the watcher has yet to delete."""
    return list(await queries.read(redis, "SMEMBERS", _REMOVED))


async def mark_files_deleted(redis: Connection, run_id: str) -> None:
    await queries.read(redis, "SREM", _REMOVED, run_id)
