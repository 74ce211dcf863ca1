"""Waiting for runs' next events. All who wait on one connection share one blocking read."""

import asyncio
from contextlib import suppress

from agentd.errors import AgentdError
from agentd.store import queries
from agentd.store.connection import Connection

_BLOCK_MS = 50  # after which those who have come meanwhile join the read
_CHECKS_PER_SECOND = 100  # that all the followers of quiet runs make together


class _SharedRead:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self.waiting: dict[asyncio.Future[None], tuple[str, int]] = {}  # each with a run and a seq
        self._task = asyncio.create_task(self._read())

    async def _read(self) -> None:
        try:
            with suppress(AgentdError):  # each follower meets the error in its own next request
                while self.waiting:
                    await self._read_once()
        finally:
            del _shared_reads[self._redis]
            for future in self.waiting:
                _wake(future)

    async def _read_once(self) -> None:
        earliest: dict[str, int] = {}
        for run_id, seq in self.waiting.values():
            earliest[run_id] = min(seq, earliest.get(run_id, seq))
        moved = await queries.runs_with_events(self._redis, earliest, _BLOCK_MS)
        for future, (run_id, seq) in list(self.waiting.items()):
            if run_id in moved and seq <= earliest[run_id]:
                del self.waiting[future]
                _wake(future)


_shared_reads: dict[Connection, _SharedRead] = {}  # each only while somebody waits


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


async def wait_for_event(redis: Connection, run_id: str, after: int) -> None:
    """Returns once the run has an event after that `seq`, and else after a second or so."""
    if redis not in _shared_reads:
        _shared_reads[redis] = _SharedRead(redis)
    waiting, future = _shared_reads[redis].waiting, asyncio.get_running_loop().create_future()
    waiting[future] = (run_id, after)
    try:
        await asyncio.wait([future], timeout=max(1, len(waiting) / _CHECKS_PER_SECOND))
    finally:
        waiting.pop(future, None)
