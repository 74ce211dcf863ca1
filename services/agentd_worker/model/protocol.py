"""What the worker needs of a model, whether it is the API or a script."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from msgspec import Struct

from agentd.actors.money import Usage
from agentd.actors.records import text_of
from agentd_worker.model.request import ModelRequest


class Reply(Struct, frozen=True):
    content: list[dict[str, Any]]
    stop_reason: str
    usage: Usage
    us_only: bool = False
    has_counts: bool = True  # without them `usage` is empty, and the call costs its hold
    request_id: str | None = None
    stop_details: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        return text_of(self.content)


ErrorKind = Literal[
    "passing",
    "connection",  # passing too, but the next call may well be lost in the same way
    "throttled",
    "needs_a_person",
    "too_long",
    "too_many_tokens",  # `max_tokens` is over the model's limit
    "stale_thinking",
    "expired",  # in a batch
    "fatal",
]
OnBegin = Callable[[Usage], object]


@dataclass
class ModelError(Exception):
    """A request that brought no reply."""

    kind: ErrorKind
    reason: str
    may_be_billed: bool = False
    retry_after: float | None = None
    limit: int | None = None  # the window, or the most output, if the error names it
    request_id: str | None = None

    @property
    def is_passing(self) -> bool:
        return self.kind in ("passing", "connection", "throttled")


class ModelApi(Protocol):
    async def reply(self, request: ModelRequest, on_begin: OnBegin) -> Reply:
        """`on_begin` gets the prompt's tokens when the reply begins, and its prefix is cached."""

    async def count_tokens(self, request: ModelRequest) -> int | None: ...

    async def most_output(self, model: str) -> int | None: ...
