"""The Anthropic API, through the official SDK. Requests go as bytes, and replies are streamed."""

import asyncio
import json
from contextlib import suppress
from urllib.parse import quote

import httpx2

from agentd import environment
from agentd.actors.live_text import being_written
from agentd_worker.model.batch_api import BatchApi, reply_of
from agentd_worker.model.errors import CHECK_THE_URL, REQUEST_FAILURES, classify
from agentd_worker.model.protocol import ModelError, OnBegin, Reply
from agentd_worker.model.request import ModelRequest
from agentd_worker.model.sdk import anthropic
from agentd_worker.model.stream import UNREADABLE, ReplyBuilder

_LOOKUP_SECONDS = 5


class AnthropicApi:
    def __init__(self, connections: int) -> None:
        environment.api_patience()  # a mistake in it is reported now, and not in the first outage
        limits = httpx2.Limits(max_connections=connections, max_keepalive_connections=connections)
        self._client = anthropic.AsyncAnthropic(
            http_client=anthropic.DefaultAioHttpClient(limits=limits),
            max_retries=0,  # a dropped request is still billed, so each try needs its own hold
            timeout=httpx2.Timeout(environment.idle_timeout(), connect=10, pool=None),
        )
        self._host = self._client.base_url.host
        self._messages_url = f"{str(self._client.base_url).rstrip('/')}/v1/messages"
        # Spelt out, since the SDK makes a deep copy of the default for each that is not.
        self._options = anthropic.RequestOptions(headers={}, params={}, max_retries=0)
        self._most_output: dict[str, int | None] = {}
        self._looking_up = asyncio.Lock()
        self.batches = BatchApi(self._send)

    async def close(self) -> None:
        await self._client.close()

    async def reply(self, request: ModelRequest, on_begin: OnBegin) -> Reply:
        builder, headers = ReplyBuilder(), httpx2.Headers()
        try:
            stream = await self._client.post(
                self._messages_url,
                cast_to=object,
                content=request.encode(stream=True),
                options=self._options,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            headers = stream.response.headers
            async with stream:
                with being_written(builder.tail):
                    async for event in stream:
                        if builder.add(event) == "message_start":
                            on_begin(builder.usage)
        except REQUEST_FAILURES as error:
            if not builder.is_complete:
                failure = classify(error, self._host, request.max_tokens or 0)
                self._learn_from(failure, request.model)
                raise failure from None
        except UNREADABLE as error:
            raise _lost(f"the reply cannot be read: {error!r}") from None
        if builder.is_complete:
            return builder.reply(headers.get("request-id"))
        if not builder.has_begun and "html" in headers.get("content-type", ""):
            raise ModelError("needs_a_person", f"{self._host} sent a web page. {CHECK_THE_URL}")
        raise _lost("the reply broke off")

    def batched_reply(self, request: ModelRequest, result: str) -> Reply:
        """From the result that a batch has for the request."""
        try:
            return reply_of(result, request.max_tokens or 0)
        except ModelError as failure:
            self._learn_from(failure, request.model)
            raise
        except UNREADABLE as error:
            reason = f"the reply cannot be read: {error!r}"
            raise ModelError("passing", reason, may_be_billed=True) from None

    async def count_tokens(self, request: ModelRequest) -> int | None:
        """A server may not offer this, and a gateway may refuse it to a key that is good."""
        try:
            counted = await self._send("/v1/messages/count_tokens", request.encode())
            return int(json.loads(counted)["input_tokens"]) or None
        except ModelError as failure:
            if failure.is_passing:
                raise
            return None
        except UNREADABLE:
            return None

    async def most_output(self, model: str) -> int | None:
        """The server is asked once. If it does not say, its refusal of a call may."""
        if model not in self._most_output:
            async with self._looking_up:
                if model not in self._most_output:
                    self._most_output[model] = await self._look_up_most_output(model)
        return self._most_output[model]

    async def _look_up_most_output(self, model: str) -> int | None:
        with suppress(ModelError, TimeoutError, *UNREADABLE):
            async with asyncio.timeout(_LOOKUP_SECONDS):
                info = await self._send(f"/v1/models/{quote(model)}", None)
            return int(json.loads(info)["max_tokens"]) or None
        return None

    def _learn_from(self, failure: ModelError, model: str) -> None:
        if failure.kind == "too_many_tokens":
            self._most_output[model] = failure.limit

    async def _send(self, path: str, body: bytes | None) -> bytes:
        """A POST of the body, or else a GET."""
        try:
            if body is None:
                return await self._client.get(path, cast_to=bytes)
            return await self._client.post(path, cast_to=bytes, content=body)
        except REQUEST_FAILURES as error:
            raise classify(error, self._host) from None


def _lost(reason: str) -> ModelError:
    return ModelError("connection", reason, may_be_billed=True)
