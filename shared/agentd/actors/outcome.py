"""How a run finished, or where it stands while it is paused."""

from typing import TYPE_CHECKING, Any, Generic, Literal, Self

from msgspec import Struct
from typing_extensions import TypeVar

from agentd.actors.message import Status

if TYPE_CHECKING:
    from agentd.actors.events import RunStopped

T = TypeVar("T", default=Any)
RunStatus = Literal["completed", "failed", "cancelled", "paused"]
UNFINISHED = ("running", "paused")


class Handoff(Struct, frozen=True):
    """The result of an actor, other than the root, whose customer is `human`."""

    actor_id: str
    status: Status
    result: Any
    reason: str | None


class Outcome(Struct, Generic[T], frozen=True):
    run_id: str
    root_id: str
    status: RunStatus
    result: T  # unless the run has completed, this is the root's last text, or None
    reason: str | None
    cost_usd: float
    unconfirmed_usd: float
    actors: int
    model_calls: int
    handoffs: tuple[Handoff, ...] = ()
    changed_files: tuple[str, ...] = ()
    failed_items: int = 0  # of `for_each` steps
    projected_usd: float | None = None  # after a sample: what all the items would cost
    reused_calls: int = 0
    branch: str | None = None  # the one that has the changed files, after a run on a branch

    @classmethod
    def at(cls, stop: "RunStopped") -> Self:
        return cls(
            run_id=stop.run_id,
            root_id=stop.actor_id,
            status=stop.status,
            result=stop.result,
            reason=stop.reason,
            cost_usd=stop.cost_usd,
            unconfirmed_usd=stop.unconfirmed_usd,
            actors=stop.actors,
            model_calls=stop.model_calls,
            handoffs=stop.handoffs,
            changed_files=stop.changed_files or (),
            failed_items=stop.failed_items or 0,
            projected_usd=stop.projected_usd,
            reused_calls=stop.reused_calls,
            branch=stop.branch,
        )
