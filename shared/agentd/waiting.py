"""What a run's actors wait for a person to approve or to answer."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from agentd.actors.events import ActorWaits, Event, MessageSent


class Waiting(Struct, frozen=True):
    actor_id: str
    kind: Literal["approval", "question"]
    question: Any = None
    tool: str | None = None  # these three describe the call that needs approval
    input: dict[str, Any] | None = None
    call_id: str | None = None

    @property
    def waiting_for(self) -> str:
        """As the actor's row and its events have it."""
        return "approval" if self.kind == "approval" else "answer"


def last_requests(events: Iterable[Event]) -> list[Waiting]:
    """The last thing that each actor has asked of a person, whether or not it was answered."""
    found: dict[str, Waiting] = {}
    for event in events:
        match event:
            case ActorWaits(waiting_for="approval"):
                found[event.actor_id] = Waiting(
                    event.actor_id, "approval", None, event.detail, event.input, event.call_id
                )
            case MessageSent(is_for_a_person=True, is_reply=False):
                found[event.actor_id] = Waiting(event.actor_id, "question", event.payload)
    return list(found.values())
