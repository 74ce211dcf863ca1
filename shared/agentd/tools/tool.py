"""A tool as one value. Built-in, actor and MCP tools are all sources of these."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from agentd.actors.records import Block, Returned, Wait

Context = TypeVar("Context")  # what a tool of that source is given beside its arguments


class Effect(Enum):
    """What happens to a call that a crash interrupts."""

    READS = auto()  # it changes nothing, and runs again
    IDEMPOTENT = auto()  # it runs again
    AT_MOST_ONCE = auto()  # it does not, and the model is told that it may have partly run
    ATOMIC = auto()  # the tool itself stores its effect and its result, in one transition


class ToolResult(Struct, frozen=True):
    text: str
    is_error: bool = False
    attachments: tuple[Block, ...] = ()  # content blocks that follow the text, such as images
    seen: dict[str, str] = {}  # the digests of the files that the actor has now seen
    instructions: dict[str, str] = {}  # as in Returned
    failure: str | None = None  # why it failed, in a few words
    notices: tuple[str, ...] = ()  # for the user
    wait: Wait | None = None  # the turn ends with this reply, and the actor sleeps
    ends_turn: bool = False  # the turn ends with this reply, and the actor goes on

    @classmethod
    def error(cls, text: str, failure: str | None = None) -> "ToolResult":
        return cls(text, is_error=True, failure=failure)

    def as_record(self, call_id: str) -> Returned:
        return Returned(
            call_id,
            self.text,
            is_error=self.is_error,
            wait=self.wait,
            seen=self.seen,
            instructions=self.instructions,
            failure=self.failure,
            attachments=self.attachments,
            ends_turn=self.ends_turn,
        )


@dataclass(frozen=True, eq=False)
class Tool(Generic[Context]):
    name: str
    description: str
    schema: dict[str, Any]
    effect: Effect
    run: Callable[[Any, Context], Awaitable[ToolResult]]  # takes what `parse` gives
    parse: Callable[[dict[str, Any]], Any] = dict  # may raise ToolError
    slot: Callable[[Context], AbstractAsyncContextManager[object]] = (
        nullcontext  # a call starts in it
    )
    changes_files: bool = False  # so the workspace is saved first
    needs_sandbox: bool = False
    needs_network: bool = False
    outlives_worker: bool = False  # it runs elsewhere, so after a crash `run` is entered again
    aliases: tuple[str, ...] = ()  # other names by which a file may list it

    @cached_property
    def definition(self) -> Raw:
        """As the API takes it."""
        fields = {"name": self.name, "description": self.description, "input_schema": self.schema}
        return Raw(msgspec.json.encode(fields))
