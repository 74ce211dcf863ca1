"""Taking a run's batches to the API and their results back, one claimed step at a time.

A create has no idempotency key. So the attempt is recorded first, and a batch whose create was
never answered is looked for among the account's batches before any of its calls is sent again.
"""

import asyncio
import logging
from contextlib import suppress

from agentd import environment
from agentd.store.batches import ClaimedBatch, DueBatch
from agentd.store.connection import Connection
from agentd.store.refusals import LeaseLost
from agentd_worker.model.batch_api import LOST, BatchApi, unsent
from agentd_worker.model.protocol import ModelError

log = logging.getLogger(__name__)
_CLOCK_SKEW = 3600  # seconds by which Redis and the API may disagree, with the time of the upload
_SECONDS_TO_APPEAR = 30  # in the list, for a batch whose create arrived as its sender died


class BatchCourier:
    def __init__(self, redis: Connection, api: BatchApi) -> None:
        self._redis, self._api = redis, api
        self._steps: dict[asyncio.Task[None], str] = {}

    @property
    def in_hand(self) -> list[str]:
        """The batches with a step under way, whose claims have to be renewed."""
        return list(self._steps.values())

    def start(self, due: DueBatch) -> None:
        step = asyncio.create_task(self._run(ClaimedBatch(self._redis, due)))
        self._steps[step] = due.id
        step.add_done_callback(self._steps.pop)

    async def close(self) -> None:
        for step in self._steps:
            step.cancel()
        await asyncio.gather(*self._steps, return_exceptions=True)

    async def _run(self, batch: ClaimedBatch) -> None:
        with suppress(LeaseLost):
            try:
                await self._take_step(batch)
            except ModelError as error:
                patience = environment.api_patience() if error.is_passing else 0
                await batch.postpone(error.reason, patience)
            except LeaseLost:
                raise
            except Exception as error:
                log.exception("a step of a batch failed")
                reason = f"the batch cannot be read: {error!a}"[:300]
                await batch.postpone(reason, environment.api_patience())

    async def _take_step(self, batch: ClaimedBatch) -> None:
        if batch.due.is_unwanted:
            await self._cancel(batch)
        elif batch.due.state == "sealed":
            await self._create(batch)
        elif batch.due.state == "attempted":
            await self._identify(batch)
        elif (await self._api.retrieve(batch.due.api_id)).has_ended:
            await batch.deliver(await self._api.results(batch.due.api_id), otherwise=LOST)
        else:
            await batch.postpone()

    async def _create(self, batch: ClaimedBatch) -> None:
        requests = await batch.requests()
        if not await batch.attempt(len(requests)):
            return
        try:
            created = await self._api.create(requests)
        except ModelError as error:
            if error.may_be_billed or error.kind == "passing":  # a gateway's 504 proves nothing
                raise
            await batch.deliver({}, otherwise=unsent(error))
        else:
            if not await batch.name(created.id):
                await self._api.cancel(created.id)

    async def _identify(self, batch: ClaimedBatch) -> None:
        """Only its results prove whose a batch is, so one that may be ours has to end first."""
        due, may_yet_be_found = batch.due, batch.due.doubted_for < _SECONDS_TO_APPEAR
        async for other in self._api.newest_first():
            seconds_after = other.created_at.timestamp() - due.attempted_at
            if seconds_after < -_CLOCK_SKEW:
                break
            if seconds_after > _CLOCK_SKEW or other.size != due.size:
                continue
            if not other.has_ended:
                may_yet_be_found = True
            elif any(map(batch.owns, await self._api.results(other.id))):
                await batch.name(other.id)
                return
        if may_yet_be_found:
            await batch.postpone()
        else:
            await batch.deliver({}, otherwise=unsent(ModelError("passing", "it never arrived")))

    async def _cancel(self, batch: ClaimedBatch) -> None:
        """It is tried once. The batch's holds already count as unconfirmed."""
        due, notice = batch.due, None
        if due.state == "attempted":
            notice = "A batch may have been created, but its id is unknown, so it is not cancelled."
        elif due.state == "sent":
            try:
                await self._api.cancel(due.api_id)
            except ModelError as error:
                notice = f"The batch {due.api_id} could not be cancelled: {error.reason}"
        await batch.forget(notice)
