"""The Message Batches API of the scripted model. A batch is answered and billed as it is created."""

import asyncio
import json
import re
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

PAGE = 2


@dataclass
class Batch:
    id: str
    results: list
    created_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat())
    cancelled: bool = False


class Batches:
    """`answer` gives the result for a request's parameters."""

    def __init__(self, answer):
        self._answer, self.created = answer, []
        self.may_end, self.may_confirm = threading.Event(), threading.Event()
        self.may_end.set()
        self.may_confirm.set()
        self.create_faults = []  # for the next creates: an Error, "lose request" or "lose reply"
        self.read_error, self.polls = None, 0

    @property
    def sizes(self):
        return [len(batch.results) for batch in self.created]

    async def handle(self, http):
        api_id, _, action = http.path.removeprefix("/v1/messages/batches").strip("/").partition("/")
        if http.method == "POST" and not api_id:
            return await self._create(http)
        if self.read_error:
            return self.read_error.response()
        if not api_id:
            return web.json_response(self._page(http.query.get("after_id")))
        batch = next(batch for batch in self.created if batch.id == api_id)
        if action == "results":
            assert self.may_end.is_set()
            return web.Response(text="".join(f"{json.dumps(r)}\n" for r in batch.results[::-1]))
        self.polls += not action
        batch.cancelled |= action == "cancel"
        return web.json_response(self._describe(batch))

    async def _create(self, http):
        requests = json.loads(await http.content.read())["requests"]
        assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", each["custom_id"]) for each in requests)
        assert not any(each["params"].get("stream") for each in requests)
        fault = self.create_faults.pop(0) if self.create_faults else None
        if fault and not isinstance(fault, str):
            return fault.response()
        if fault != "lose request":
            results = [
                {"custom_id": each["custom_id"], "result": self._answer(each["params"])}
                for each in requests
            ]
            self.created.append(batch := Batch(f"msgbatch_{len(self.created)}", results))
        while not self.may_confirm.is_set():
            await asyncio.sleep(0.01)
        if fault:
            http.transport.abort()
            return web.Response()
        return web.json_response(self._describe(batch))

    def _page(self, after):
        newest_first = self.created[::-1]
        start = [batch.id for batch in newest_first].index(after) + 1 if after else 0
        listed = [self._describe(batch) for batch in newest_first[start : start + PAGE]]
        return {"data": listed, "has_more": start + PAGE < len(newest_first)}

    def _describe(self, batch):
        ended = self.may_end.is_set()
        return {
            "id": batch.id,
            "created_at": batch.created_at,
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": {"succeeded" if ended else "processing": len(batch.results)},
        }


async def hurry(redis):
    """Runs for ever. To workers, the time for a batch's next step has always come."""
    while True:
        for batch in redis.zrange("agentd:batches", 0, -1):
            redis.zadd("agentd:batches", {batch: 0}, xx=True)
            redis.publish("agentd:bell", "")
        await asyncio.sleep(0.03)
