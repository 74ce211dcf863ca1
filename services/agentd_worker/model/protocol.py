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

    @property
    def text(self) -> str:
        return text_of(self.content)


@dataclass
class ModelError(Exception):
    """A request that brought no reply."""

    kind: Literal["passing", "throttled", "needs_a_person", "too_long", "stale_thinking", "fatal"]
    reason: str
    may_be_billed: bool = False
    retry_after: float | None = None
    window: int | None = None


class ModelApi(Protocol):
    async def reply(self, request: ModelRequest, on_begin: Callable[[], object] | None) -> Reply:
        """`on_begin` is called when the reply begins, and its prefix is therefore in the cache."""

    async def count_tokens(self, request: ModelRequest) -> int | None: ...

    async def most_output(self, model: str) -> int | None: ...
