"""Cluster mode: runs live in the Redis that AGENTD_REDIS_URL names."""

from contextlib import AbstractAsyncContextManager, nullcontext

from agentd.actors.events import Event
from agentd.client import Client
from agentd.store import queries
from agentd_cli.modes import Reader, Target
from agentd_cli.output import tell


def connect(url: str) -> AbstractAsyncContextManager[Client]:
    return Client.connect(url, on_outage=lambda why: tell(f"Waiting for Redis: {why}"))


class Cluster:
    embedded = False

    def __init__(self, client: Client) -> None:
        self._client, self._redis = client, client.redis

    async def runs(self) -> list[list[Event]]:
        found = await queries.first_and_last_events(self._redis, await queries.run_ids(self._redis))
        return [ends for ends in found if ends]

    async def matches(self, prefix: str) -> list[Target]:
        if run_id := await queries.actor_field(self._redis, prefix, "run"):
            return [Target(run_id, prefix)]
        run_ids = await queries.run_ids(self._redis)
        if prefix in run_ids:
            return [Target(prefix)]
        members = zip(run_ids, await queries.actor_ids(self._redis, run_ids), strict=True)
        actors = [
            Target(run, actor) for run, ids in members for actor in ids if actor.startswith(prefix)
        ]
        return [Target(run) for run in run_ids if run.startswith(prefix)] + actors

    def reader(self, run_id: str) -> Reader:
        seq = 0

        async def read() -> list[Event]:
            nonlocal seq
            events: list[Event] = []
            while True:
                events += (page := await queries.events(self._redis, run_id, seq))
                seq += len(page)
                if len(page) < queries.PAGE:
                    return events

        return read

    def has_died(self, run_id: str) -> bool:
        return False

    def is_stored(self, run_id: str) -> bool:
        return True

    def client(self, run_id: str) -> AbstractAsyncContextManager[Client]:
        return nullcontext(self._client)
