"""The Anthropic API, through the official SDK. Requests go as bytes, and replies are streamed."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import aiohttp
import anthropic
import httpx2

from agentd import environment
from agentd.actors.live_text import being_written
from agentd.text import one_line, well_formed
from agentd_worker.model.protocol import ModelError, Reply
from agentd_worker.model.request import ModelRequest
from agentd_worker.model.stream import ReplyBuilder

_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL)
_OUT_OF_MONEY = re.compile(r"credit balance|spend(ing)?[ _]limit|usage limit", re.IGNORECASE)
_TOO_LONG = re.compile(r"prompt is too long|exceed context limit")
_IN_STREAM = {"overloaded_error": 529, "rate_limit_error": 429, "invalid_request_error": 400}
_IN_STREAM |= {"authentication_error": 401, "billing_error": 402, "permission_error": 403}


class AnthropicApi:
    def __init__(self, connections: int) -> None:
        limits = httpx2.Limits(max_connections=connections, max_keepalive_connections=connections)
        self._client = anthropic.AsyncAnthropic(
            http_client=anthropic.DefaultAioHttpClient(limits=limits),
            max_retries=0,  # a dropped request is still billed, so each try needs its own hold
            timeout=httpx2.Timeout(environment.idle_timeout(), connect=10, pool=None),
        )
        self._messages_url = f"{str(self._client.base_url).rstrip('/')}/v1/messages"
        # Spelt out, since the SDK makes a deep copy of the default for each that is not.
        self._options = anthropic.RequestOptions(headers={}, params={}, max_retries=0)
        self._most_output: dict[str, int] = {}

    async def close(self) -> None:
        await self._client.close()

    async def reply(self, request: ModelRequest, on_begin: Callable[[], object] | None) -> Reply:
        builder = ReplyBuilder()
        try:
            stream = await self._client.post(
                self._messages_url,
                cast_to=object,
                content=request.encode(stream=True),
                options=self._options,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            async with stream:
                with being_written(builder.tail):
                    async for event in stream:
                        if builder.add(event) == "message_start" and on_begin:
                            on_begin()
        except (anthropic.AnthropicError, httpx2.HTTPError, aiohttp.ClientError, OSError) as error:
            if not builder.is_complete:
                raise self._classify(error) from None
        except (ValueError, LookupError, TypeError) as error:
            raise ModelError(
                "passing", f"the reply cannot be read: {error!r}", may_be_billed=True
            ) from None
        if not builder.is_complete:
            raise ModelError("passing", "the reply broke off", may_be_billed=True)
        return builder.reply()

    async def count_tokens(self, request: ModelRequest) -> int | None:
        try:
            path = "/v1/messages/count_tokens"
            counted: Any = await self._client.post(path, cast_to=object, content=request.encode())
            return int(counted["input_tokens"])
        except anthropic.AnthropicError as error:
            if (failure := self._classify(error)).kind == "fatal":
                return None  # a gateway may not offer it
            raise failure from None

    async def most_output(self, model: str) -> int | None:
        if model not in self._most_output:
            with suppress(anthropic.AnthropicError, LookupError, TypeError):
                info: Any = await self._client.get(f"/v1/models/{model}", cast_to=object)
                self._most_output[model] = int(info["max_tokens"])
        return self._most_output.get(model)

    def _classify(self, error: Exception) -> ModelError:
        if isinstance(error, anthropic.APIStatusError):
            return _status_error(error)
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, _NEVER_SENT):
            cause = cause.__cause__
        detail = one_line(str(cause) or type(cause).__name__)[:200]
        if isinstance(cause, _NEVER_SENT):
            return ModelError("passing", f"cannot reach {self._client.base_url.host}: {detail}")
        if isinstance(error, anthropic.AnthropicError) and not isinstance(
            error, anthropic.APIError
        ):
            return ModelError("needs_a_person", detail)
        return ModelError("passing", f"the connection failed: {detail}", may_be_billed=True)


def _status_error(error: anthropic.APIStatusError) -> ModelError:
    status = _IN_STREAM.get(str(error.type), 500) if error.status_code == 200 else error.status_code
    message = one_line(well_formed(str(error.api_message or error.message)))[:300]
    reason = f"{status} {message}"
    if status == 401:
        return ModelError("needs_a_person", f"{reason}. Check ANTHROPIC_API_KEY.")
    if status in (402, 403) or _OUT_OF_MONEY.search(f"{message} {error.error_code}"):
        return ModelError("needs_a_person", reason)
    if status == 413 or _TOO_LONG.search(message):
        window = re.search(r"> *(\d+)", message)
        return ModelError("too_long", reason, window=int(window[1]) if window else None)
    if status == 400 and "bound to a different conversation" in message:
        return ModelError("stale_thinking", reason)
    if status in (408, 409, 429) or status >= 500:
        asked = re.fullmatch(r"\d{1,5}(\.\d+)?", error.response.headers.get("retry-after", ""))
        retry_after = float(asked[0]) if asked else None
        return ModelError(
            "throttled" if status in (429, 529) else "passing", reason, retry_after=retry_after
        )
    return ModelError("fatal", reason)
