"""A worker's own dealings with Redis: its heartbeat, taking actors, and the bell."""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from agentd.store import bell
from agentd.store.batches import DueBatch
from agentd.store.connection import Connection
from agentd.store.encoding import json_text, paths
from agentd.store.lease import LeasedActor
from agentd.store.refusals import LeaseLost
from agentd.tools.host import Host


class DueSave(Struct, frozen=True):
    run: str
    period: int


class Tick(Struct, frozen=True):
    revoked: list[str] = []  # each "ACTOR TOKEN"
    next_ms: float | None = None
    saves: list[DueSave] = []
    batches: list[DueBatch] = []


class WorkerSession:
    def __init__(self, redis: Connection, host: Host) -> None:
        self._redis, self._info = redis, json_text(host)

    async def tick(self, batches_in_hand: list[str] | None = None) -> Tick:
        reply = await self._redis.post("tick", info=self._info, batches_in_hand=batches_in_hand)
        return msgspec.convert(reply, Tick)

    async def take(self, count: int, *, idle: bool) -> list[LeasedActor]:
        try:
            leases = await self._redis.post("take", count=count, idle=idle, info=self._info)
        except LeaseLost:  # a failover came before a replica had them
            return []
        return [msgspec.convert(lease, LeasedActor) for lease in leases or ()]

    async def finish_saving(
        self, due: DueSave, changed_files: list[str] | None, notice: str | None = None
    ) -> None:
        await self._redis.post(
            "finish_saving",
            run=due.run,
            period=due.period,
            changed_files=paths(changed_files),
            notice=notice,
        )

    async def listen(self, on_ring: Callable[[], object]) -> None:
        """Calls `on_ring` whenever there may be work. Ticks make up for any ring that is lost."""
        await bell.listen(self._redis, "agentd:bell", on_ring)
