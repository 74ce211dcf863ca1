"""A Python function as a run knows it. Its code stays in the program that defines it."""

from typing import Any, Literal

from msgspec import Struct

FunctionEffect = Literal["read_only", "idempotent", "at_most_once"]


class FunctionSpec(Struct, frozen=True):
    name: str
    description: str
    schema: dict[str, Any]
    effect: FunctionEffect
    needs_approval: bool


class FunctionCall(Struct, frozen=True):
    id: str  # no other call has it, and it stays the same when this one is repeated
    function: str
    input: dict[str, Any]
    run_id: str
    actor_id: str
    data: str  # as in Setup
