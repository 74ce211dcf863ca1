"""A message batch in a worker's hands, and the transitions that only its claimant may make."""

import asyncio
from collections.abc import Mapping
from itertools import islice
from typing import Literal, NamedTuple

from msgspec import Struct

from agentd.store import queries
from agentd.store.connection import Connection
from agentd.store.encoding import milliseconds

_AT_ONCE = 64  # members in one round trip, so that Redis is never busy for long


class DueBatch(Struct, frozen=True, kw_only=True):
    id: str
    claim: str
    state: Literal["sealed", "attempted", "sent"]
    api_id: str = ""
    is_unwanted: bool  # all the actors that awaited it have ended
    size: int  # the requests of its create
    attempted_at: float
    doubted_for: float  # seconds since it was first found with its create unanswered


class Member(NamedTuple):
    actor: str
    custom_id: str  # it starts with the batch's id, which proves whose the results are


class ClaimedBatch:
    def __init__(self, redis: Connection, due: DueBatch) -> None:
        self._redis, self.due = redis, due
        self._fence = {"batch": due.id, "claim": due.claim}

    def owns(self, custom_id: str) -> bool:
        return custom_id.startswith(f"{self.due.id}_")

    async def members(self) -> list[Member]:
        actors = await queries.read(
            self._redis, "LRANGE", f"agentd:batch:{self.due.id}:members", 0, -1
        )
        return [Member(actor, f"{self.due.id}_{n}") for n, actor in enumerate(actors)]

    async def requests(self) -> dict[str, str]:
        """The JSON of each request whose actor still awaits it, by its custom id."""
        members = await self.members()
        requests: dict[str, str] = {}
        for start in range(0, len(members), _AT_ONCE):
            some = members[start : start + _AT_ONCE]
            names = [f"agentd:actor:{member.actor}:batched" for member in some]
            stored = await queries.read_each(self._redis, names, lambda p, n: p.hget(n, "request"))
            requests |= {m.custom_id: text for m, text in zip(some, stored, strict=True) if text}
        return requests

    async def attempt(self, size: int) -> bool:
        return bool(await self._redis.post("attempt_batch", size=size, **self._fence))

    async def name(self, api_id: str) -> bool:
        """Gives whether the run still knows of the batch."""
        return bool(await self._redis.post("name_batch", batch=self.due.id, api_id=api_id))

    async def postpone(self, fault: str | None = None, patience: float = 0) -> None:
        await self._redis.post(
            "postpone_batch", fault=fault, patience_ms=milliseconds(patience), **self._fence
        )

    async def deliver(self, results: Mapping[str, str], otherwise: str) -> None:
        """`results` has JSON by custom id. Members that it leaves out get `otherwise`."""
        each = (
            {"actor": member.actor, "result": results.get(member.custom_id, otherwise)}
            for member in await self.members()
        )
        while some := list(islice(each, _AT_ONCE)):
            await self._redis.post("deliver_batch", results=some, **self._fence)

    async def forget(self, notice: str | None = None) -> None:
        """For a batch that is unwanted."""
        await self._redis.post("deliver_batch", results=[], notice=notice, **self._fence)


async def has_unwanted(redis: Connection, run_id: str) -> bool:
    """Whether the run has batches that a worker has yet to cancel."""
    return bool(await queries.run_field(redis, run_id, "unwanted_batches"))


async def until_cancelled(redis: Connection, run_id: str) -> None:
    while await has_unwanted(redis, run_id):
        await asyncio.sleep(0.05)
