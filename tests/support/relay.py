"""A TCP relay in front of Redis, which can break at a chosen batch of transitions."""

import asyncio
from contextlib import suppress


class Relay:
    """At batch number `at`, it does `fault`:

    "lose reply": Redis gets the batch, and the connection closes before its reply.
    "go silent": the same, but that connection stays open and says nothing more.
    "cut before", "cut after": nothing more passes, from before or after that batch, until `heal`.
    """

    def __init__(self, port, at=0, fault=None):
        self._port, self._at, self._fault = port, at, fault
        self.batches, self.struck, self._tasks = 0, asyncio.Event(), set()
        self._is_healed = False

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.url = f"redis://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/0"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()

    def heal(self):
        self._is_healed = True

    @property
    def _cut(self):
        return self.struck.is_set() and self._fault.startswith("cut") and not self._is_healed

    async def _connect(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        from_redis, to_redis = await asyncio.open_connection("127.0.0.1", self._port)
        doomed = False

        async def replies():
            while data := await from_redis.read(1 << 20):
                if not doomed:
                    writer.write(data)
                    continue
                self.struck.set()
                if self._fault != "go silent":
                    writer.close()

        passing = asyncio.create_task(replies())
        with suppress(ConnectionError, asyncio.CancelledError):
            while (data := await reader.read(1 << 20)) and not self._cut:
                if b"EVALSHA" in data[:30]:
                    self.batches += 1
                    doomed = self.batches == self._at
                if doomed and self._fault == "cut before":
                    self.struck.set()
                    break
                to_redis.write(data)
        passing.cancel()
        writer.close()
        to_redis.close()
