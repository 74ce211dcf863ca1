"""What the worker needs of a model, whether it is the API or a script."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from msgspec import Struct

from agentd.actors.money import Usage
from agentd.actors.records import text_of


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
    unknown: bool = False  # it may have been billed
    retry_after: float | None = None
    window: int | None = None


class ModelApi(Protocol):
    """`prompt` is a request's JSON up to, but not including, `max_tokens` and the closing brace."""

    async def reply(
        self, prompt: bytes, max_tokens: int, on_begin: Callable[[], object] | None
    ) -> Reply: ...

    async def count_tokens(self, prompt: bytes) -> int | None: ...

    async def most_output(self, model: str) -> int | None: ...
