"""What actors say to each other."""

from typing import Any, Literal

from msgspec import Struct, field

Status = Literal["completed", "failed", "cancelled"]


class Message(Struct, frozen=True, omit_defaults=True):
    id: str
    kind: Literal["task", "message", "result", "notice"]
    to: str
    sender: str = field(name="from")
    customer: str
    timestamp: str
    payload: Any
    status: Status | None = None  # of a result
    reason: str | None = None  # of a notice, or of a result that did not complete
    context: dict[str, Any] = {}  # of a workflow step's task: the named values it is given
    urgent: bool = False  # it may join a turn that is under way
