"""Events, and the outcome of a run as its events give it."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from agentd.actors.message import Status

FORMAT = 1  # of everything that is stored: Redis keys, embedded state and JSONL

Event = dict[str, Any]  # one flat object; docs/events.md lists the fields of each type


class Handoff(Struct, frozen=True):
    """The result of an actor, other than the root, whose customer is `human`."""

    actor_id: str
    status: Status
    result: Any
    reason: str | None


class Outcome(Struct, frozen=True):
    """How a run finished, or where it stands while it is paused."""

    run_id: str
    root_id: str
    status: Literal["completed", "failed", "cancelled", "paused"]
    result: Any
    reason: str | None
    cost_usd: float
    unconfirmed_usd: float
    actors: int
    model_calls: int
    handoffs: tuple[Handoff, ...] = ()
    changed_files: tuple[str, ...] = ()


def stops_run(event: Event) -> bool:
    return event["type"] in ("run_pause", "run_complete")


def outcome_of(event: Event) -> Outcome:
    return msgspec.convert({"result": None, **event, "root_id": event["actor_id"]}, Outcome)
