"""Calls for toolchain runners. RQ only delivers: a job names a call, and Redis holds the call."""

import asyncio
from contextlib import suppress

from redis import Redis, RedisError
from rq import Queue
from rq.exceptions import DequeueTimeout, DeserializationError
from rq.intermediate_queue import IntermediateQueue
from rq.serializers import JSONSerializer

from agentd.actors.live_text import Drafts
from agentd.store import live_channel
from agentd.store.connection import TIMEOUT, Connection
from agentd.store.refusals import LeaseLost

PATIENCE = 60  # seconds for which a call waits while its toolchain has no live runner
_JOB_SECONDS = 3600  # a call that still waits is queued again every minute


class RunnerQueue:
    """RQ's client is synchronous, so it works in threads."""

    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._client = Redis.from_url(redis.url, socket_timeout=TIMEOUT, max_connections=64)

    def _queue(self, toolchain: str) -> Queue:
        return Queue(toolchain, connection=self._client, serializer=JSONSerializer)

    async def enqueue(self, toolchain: str, actor_id: str, call_id: str) -> None:
        """Safe to repeat, since a call can be claimed only once."""

        def push() -> None:
            self._queue(toolchain).enqueue_call(
                "agentd_runner.runner.serve_call",
                args=(actor_id, call_id),
                timeout=-1,
                ttl=_JOB_SECONDS,
                result_ttl=0,
                failure_ttl=PATIENCE,
            )

        await self._redis.persist(lambda: asyncio.to_thread(push))

    async def receive(self, toolchain: str) -> tuple[str, str] | None:
        """The actor and call of the next job, if one comes within a second.

        Whatever function the job names is never looked at.
        """

        def pop() -> tuple[str, str] | None:
            queue = self._queue(toolchain)
            with suppress(DequeueTimeout, DeserializationError, ValueError, TypeError):
                if found := Queue.dequeue_any([queue], 1, self._client, serializer=JSONSerializer):
                    job = found[0]
                    with suppress(RedisError):  # the job expires by itself
                        IntermediateQueue(queue.key, self._client).remove(job.id)
                        job.delete(remove_from_queue=False)
                    actor_id, call_id = job.args
                    return str(actor_id), str(call_id)
            return None

        return await self._redis.persist(lambda: asyncio.to_thread(pop))

    async def tick(self, toolchain: str) -> None:
        """Says that this runner is alive, so that calls wait for it while it is busy."""
        await self._redis.post("runner_tick", toolchain=toolchain, patience_ms=PATIENCE * 1000)

    async def claim(self, actor_id: str, call_id: str) -> str:
        """Gives the request. These three raise LeaseLost if the call is not this runner's."""
        request = await self._redis.post("serve_call", actor=actor_id, call_id=call_id, claim=True)
        if request is None:
            raise LeaseLost
        return str(request)

    async def publish(self, drafts: Drafts) -> None:
        await live_channel.publish(self._redis, drafts)

    async def renew(self, actor_id: str, call_id: str) -> None:
        await self._redis.post("serve_call", actor=actor_id, call_id=call_id)

    async def commit(self, actor_id: str, call_id: str, outcome: str) -> None:
        await self._redis.post("serve_call", actor=actor_id, call_id=call_id, outcome=outcome)
