"""What a run's actors wait for a person to approve or to answer."""

from typing import Any, Literal

from msgspec import Struct

from agentd.actors.events import ActorWaits, Event, MessageSent
from agentd.store import queries
from agentd.store.census import live_actors
from agentd.store.connection import Connection


class Waiting(Struct, frozen=True):
    actor_id: str
    kind: Literal["approval", "question"]
    question: Any = None
    tool: str | None = None  # these three describe the call that needs approval
    input: dict[str, Any] | None = None
    call_id: str | None = None


_KINDS = {"approval": "approval", "answer": "question"}  # by what an actor's row says it waits for


async def waiting_in(redis: Connection, run_id: str) -> list[Waiting]:
    """The oldest first. It reads the run's events only as far back as that one."""
    [actors] = await live_actors(redis, [run_id])
    sought = {(each.id, _KINDS[each.waiting_for]) for each in actors if each.waiting_for in _KINDS}
    found: list[Waiting] = []
    before = None
    while sought and (page := await queries.events_before(redis, run_id, before)):
        for request in filter(None, map(_request_in, page)):
            if (request.actor_id, request.kind) in sought:
                sought.remove((request.actor_id, request.kind))
                found.append(request)
        before = page[-1].seq
    return found[::-1]


def _request_in(event: Event) -> Waiting | None:
    match event:
        case ActorWaits(waiting_for="approval"):
            return Waiting(
                event.actor_id, "approval", None, event.detail, event.input, event.call_id
            )
        case MessageSent(is_for_a_person=True, is_reply=False):
            return Waiting(event.actor_id, "question", event.payload)
    return None
