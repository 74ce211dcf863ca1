"""What a failed request means, whether the answer came from Anthropic, a gateway or a proxy."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
import httpx2

from agentd.text import one_line, well_formed
from agentd_worker.model.protocol import ErrorKind, ModelError
from agentd_worker.model.sdk import anthropic

REQUEST_FAILURES = (anthropic.AnthropicError, httpx2.HTTPError, aiohttp.ClientError, OSError)
CHECK_THE_URL = "Check ANTHROPIC_BASE_URL."

_MISCONFIGURED = (
    aiohttp.InvalidURL,
    aiohttp.NonHttpUrlClientError,
    aiohttp.ClientConnectorCertificateError,
)
_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    *_MISCONFIGURED,
)
_CURABLE_CODES = (
    "organization_on_hold",
    "cmek_key_disabled",
    "cmek_key_network_blocked",
    "cmek_not_approved",
    "inference_geo_required",
    "claude_code_key_creator_not_member",
)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "exceed_context_size_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
_OUT_OF_MONEY = re.compile(
    r"credit balance|spend(ing)?[ _]limit|usage limit|budget has been exceeded", re.IGNORECASE
)
_TOO_LONG = re.compile(
    r"prompt is too long|exceed context limit|available context size|maximum context length"
    r"|ContextWindowExceeded"
)
_WINDOW = re.compile(r"(?:\d(?: tokens)? > |context size \(|context length is )(\d+)")
_REFUSED_SIZE = re.compile(r"request \((\d+) tokens\)")
_MOST_OUTPUT = re.compile(r"max_tokens(?:: \d+ >| is too large.* at most) (\d+)")
_WINDOW_WITH_OUTPUT = re.compile(r"maximum context length is (\d+)")
_PAGE_TITLE = re.compile(r"<title>(.*?)</title>", re.IGNORECASE | re.DOTALL)


def classify(error: Exception, host: str, max_tokens: int = 0) -> ModelError:
    """`error` is one of REQUEST_FAILURES, from a request to `host` with that `max_tokens`."""
    if not isinstance(error, anthropic.APIStatusError):
        return _transport_error(error, host)
    status = None if error.status_code == 200 else error.status_code  # 200: it came in the stream
    return api_error(error.body, status, error.response.headers, max_tokens)


def api_error(
    body: Any, status: int | None, headers: Mapping[str, str], max_tokens: int = 0
) -> ModelError:
    """From an error's body. Without a status, the type of error that it names stands for one."""
    inner = body.get("error", body) if isinstance(body, dict) else body
    fields = inner if isinstance(inner, dict) else {"message": inner}
    status = status or _STATUS_OF_TYPE.get(str(fields.get("type")), 500)
    details = fields.get("details")
    code = details.get("error_code") if isinstance(details, dict) else None
    message = well_formed(str(fields.get("message") or fields.get("detail") or "no message"))
    if title := _PAGE_TITLE.search(message):
        message = title[1].strip().removeprefix(str(status))
    reason = f"{status} {one_line(message).strip()[:300]}"
    if (most := _most_output(message)) and most < max_tokens:
        return ModelError("too_many_tokens", reason, limit=most)
    if status == 413 or _TOO_LONG.search(message):
        window = _WINDOW.search(message) or _REFUSED_SIZE.search(message)
        return ModelError("too_long", reason, limit=int(window[1]) if window else None)
    kind, advice = _meaning(status, message, code, headers.get("x-should-retry"))
    if advice:
        reason = f"{reason.rstrip('.')}. {advice}"
    return ModelError(
        kind, reason, retry_after=_retry_after(headers), request_id=headers.get("request-id")
    )


def _meaning(status: int, message: str, code: Any, should_retry: Any) -> tuple[ErrorKind, str]:
    """The kind of error, and what to do about it if the server's message does not say."""
    if status == 401:
        return "needs_a_person", "Check ANTHROPIC_API_KEY."
    if status in (402, 403, 407) or code in _CURABLE_CODES:
        return "needs_a_person", ""
    if _OUT_OF_MONEY.search(f"{message} {code}"):
        return "needs_a_person", ""
    if status == 404 and re.search(r"(?<!/)\bmodel\b", message):  # not as part of a path
        return "fatal", ""
    if status < 400 or status in (404, 405, 501):
        return "needs_a_person", CHECK_THE_URL
    if status == 400 and "bound to a different conversation" in message:
        return "stale_thinking", ""
    if status not in (408, 409, 429) and status < 500 and should_retry != "true":
        return "fatal", ""
    if should_retry == "false":
        return "needs_a_person", ""
    return "throttled" if status in (429, 529) else "passing", ""


def _most_output(message: str) -> int | None:
    """vLLM counts `max_tokens` against the window, so it refuses even a short prompt."""
    if found := _MOST_OUTPUT.search(message):
        return int(found[1])
    found = _WINDOW_WITH_OUTPUT.search(message)
    return int(found[1]) // 4 if found else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds. The header has milliseconds, seconds or a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit or None
    with suppress(ValueError):
        seconds = parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
        return seconds if seconds > 0 else None
    return None


def _transport_error(error: Exception, host: str) -> ModelError:
    cause: BaseException = error
    while cause.__cause__ and not isinstance(cause, _NEVER_SENT):
        cause = cause.__cause__
    if isinstance(cause, aiohttp.ClientHttpProxyError):  # its text has the proxy's password
        kind: ErrorKind = "connection" if cause.status >= 500 else "needs_a_person"
        return ModelError(kind, f"the proxy refused to connect to {host}: {cause.status}")
    detail = one_line(str(cause) or type(cause).__name__)[:200]
    if isinstance(cause, _MISCONFIGURED):
        return ModelError("needs_a_person", f"cannot reach {host}: {detail}. {CHECK_THE_URL}")
    if isinstance(cause, _NEVER_SENT):
        return ModelError("connection", f"cannot reach {host}: {detail}")
    if isinstance(error, anthropic.AnthropicError) and not isinstance(error, anthropic.APIError):
        return ModelError("needs_a_person", detail)
    return ModelError("connection", f"the connection failed: {detail}", may_be_billed=True)
