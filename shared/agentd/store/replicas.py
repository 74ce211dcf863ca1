"""Holding back a transition's reply until a replica has its writes, so a failover keeps them."""

import asyncio
from typing import TYPE_CHECKING, Any, NamedTuple

from agentd.store.refusals import LeaseLost

if TYPE_CHECKING:
    from agentd.store.connection import Connection

RECEIPT_MS = 86_400_000  # as in dispatch.lua
_WAIT_MS = 500  # between two looks at whether a replica is still listed


class HeldReply(NamedTuple):
    batch: int
    future: asyncio.Future[Any]
    value: Any


class Acknowledgements:
    """It waits on a socket of its own, so a slow replica delays no heartbeat."""

    def __init__(self, connection: "Connection") -> None:
        self._connection = connection
        self._held: list[HeldReply] = []
        self._task: asyncio.Task[None] | None = None

    def hold_back(self, reply: HeldReply) -> None:
        self._held.append(reply)
        self._task = self._task or asyncio.create_task(self._release_all())

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def _release_all(self) -> None:
        while self._held:
            held, self._held = self._held, []
            failure: Exception = LeaseLost()
            try:
                while (safe := await self._connection.persist(self._safe_batches)) is None:
                    self._connection.report_outage("calls wait until a replica acknowledges them")
            except Exception as error:
                safe, failure = range(0), error
            for batch, future, value in (reply for reply in held if not reply.future.done()):
                if batch in safe:
                    future.set_result(value)
                else:
                    future.set_exception(failure)
        self._task = None

    async def _safe_batches(self) -> range | None:
        """This client's batches that no failover has lost, or None while no replica has them."""
        receipt = self._connection.receipt
        pipeline = self._connection.redis.pipeline(transaction=False)
        pipeline.info("replication")
        # WAIT covers what came before this socket's last write. And with no replica left,
        # `min-replicas-to-write` refuses this write, so the replies stay held back.
        pipeline.pexpire(receipt, RECEIPT_MS)
        pipeline.hmget(receipt, ["unbroken_since", "batch"])
        pipeline.wait(1, _WAIT_MS)
        info, _, (first, last), acknowledged = await pipeline.execute()
        if info["connected_slaves"] and not acknowledged:
            return None
        return range(int(first or 0), int(last or 0) + 1)
