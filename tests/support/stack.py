"""A client and workers in the test's own event loop, on real Redis and the real SDK."""

import asyncio
import json
from contextlib import AsyncExitStack, suppress

from agentd.store.connection import Connection
from agentd.tools.toolbox import this_host
from agentd_worker.build import build_worker
from support.invariants import check_events, of_type
from support.model import MODEL


async def soon(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


class Stack:
    def __init__(self, folder, redis, client, connection):
        self.connection = connection
        self.folder, self.redis, self.client, self._workers = folder, redis, client, []

    async def add_worker(self, url=None, concurrency=100, **host):
        """Gives its task, once Redis knows of it or it has been cut off."""
        ticked = asyncio.Event()

        async def serve():
            async with AsyncExitStack() as stack:
                place = this_host(self.folder.path, **{"unsandboxed": False} | host)
                home = self.folder.path / "_"
                options = {"concurrency": concurrency, "on_tick": ticked.set}
                redis = await stack.enter_async_context(Connection.open(url or self.redis.url))
                await build_worker(stack, redis, place, home, **options).serve()

        self._workers.append(asyncio.create_task(serve()))
        await asyncio.wait_for(ticked.wait(), 30)
        return self._workers[-1]

    async def stop_workers(self):
        while self._workers:
            worker = self._workers.pop()
            worker.cancel()
            with suppress(asyncio.CancelledError, ValueError):
                await worker

    async def kill_workers(self):
        """To Redis, they have died: they say no goodbye, and their last heartbeat is long past."""
        for task in self._workers:
            task.cancel()
        names = self.redis.client.zrange("agentd:workers", 0, -1)
        for name in names:  # a receipt from the future makes Redis ignore all that they still send
            self.redis.client.hset(
                f"agentd:receipt:{name}", mapping={"batch": 10**9, "reply": "[{}]"}
            )
        await self.stop_workers()
        for name in names:
            self.redis.client.zadd("agentd:workers", {name: 0}, xx=True)

    async def submit(self, body="Go.", **keys):
        return await self.client.submit(self.folder.path / self.folder.task(body, **keys))

    async def outcome(self, run):
        outcome = await asyncio.wait_for(run.result(), 100)
        self.events = await self.events_of(run)
        check_events(self.events)
        return outcome

    async def events_of(self, run):
        entries = self.redis.client.xrange(f"agentd:run:{run.id}:events")
        return [json.loads(fields["event"]) for _, fields in entries]

    def of_type(self, kind):
        return of_type(self.events, kind)

    async def run(self, body="Go.", **keys):
        self.last = await self.submit(body, **keys)
        return await self.outcome(self.last)

    async def flow(self, text, **options):
        file = self.folder.path / self.folder.write("flow.yaml", f"model: {MODEL}\n{text}")
        self.last = await self.client.submit(file, **options)
        return await self.outcome(self.last)
