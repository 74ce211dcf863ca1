"""The Message Batches API, and what the result of one batched request means."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from agentd_worker.model.errors import api_error
from agentd_worker.model.protocol import ModelError, Reply
from agentd_worker.model.stream import ReplyBuilder

_PATH = "/v1/messages/batches"
Send = Callable[[str, bytes | None], Awaitable[bytes]]  # a POST of that body, or else a GET
LOST = '{"type":"lost"}'


class Batch(Struct, frozen=True):
    id: str
    processing_status: str
    created_at: datetime
    request_counts: dict[str, int]

    @property
    def has_ended(self) -> bool:
        return self.processing_status == "ended"

    @property
    def size(self) -> int:
        return sum(self.request_counts.values())


class _Page(Struct):
    data: list[Batch]
    has_more: bool


class _Result(Struct):
    custom_id: str
    result: Raw


class BatchApi:
    def __init__(self, send: Send) -> None:
        self._send = send

    async def create(self, requests: Mapping[str, str]) -> Batch:
        """`requests` has JSON by custom id."""
        listed = [{"custom_id": name, "params": Raw(text)} for name, text in requests.items()]
        body = msgspec.json.encode({"requests": listed})
        return msgspec.json.decode(await self._send(_PATH, body), type=Batch)

    async def retrieve(self, api_id: str) -> Batch:
        return msgspec.json.decode(await self._send(f"{_PATH}/{api_id}", None), type=Batch)

    async def cancel(self, api_id: str) -> None:
        await self._send(f"{_PATH}/{api_id}/cancel", b"{}")

    async def results(self, api_id: str) -> dict[str, str]:
        """JSON by custom id."""
        lines = await self._send(f"{_PATH}/{api_id}/results", None)
        results = msgspec.json.Decoder(_Result).decode_lines(lines)
        return {each.custom_id: bytes(each.result).decode() for each in results}

    async def newest_first(self) -> AsyncIterator[Batch]:
        after = ""
        while True:
            listed = await self._send(f"{_PATH}?limit=100{after}", None)
            page = msgspec.json.decode(listed, type=_Page)
            for batch in page.data:
                yield batch
            if not page.has_more:
                return
            after = f"&after_id={page.data[-1].id}"


def unsent(error: ModelError) -> str:
    """The result of each request of a batch that could not be created."""
    kind = "throttled" if error.kind == "throttled" else "passing"
    reason = f"the batch could not be created: {error.reason}"
    failure = {"kind": kind if error.is_passing else "needs_a_person", "reason": reason}
    return json.dumps({"type": "unsent", "error": failure | {"retry_after": error.retry_after}})


def reply_of(result_json: str, max_tokens: int) -> Reply:
    """Raises the error that a direct call with that `max_tokens` would have."""
    result: dict[str, Any] = json.loads(result_json)
    match result["type"]:
        case "succeeded":
            return ReplyBuilder.of_message(result["message"]).reply()
        case "errored":
            raise api_error(result["error"], None, {}, max_tokens)
        case "unsent":
            raise ModelError(**result["error"])
        case "expired":
            raise ModelError("expired", "the request expired in its batch")
        case "canceled":
            raise ModelError("needs_a_person", "the batch was cancelled outside agentd")
    raise ModelError("passing", "the batch has no result for the request", may_be_billed=True)
