"""The events of a run, as the code sees them. In public they are flat dicts with these fields."""

from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from agentd.actors.blueprint import Kind
from agentd.actors.capabilities import Capabilities
from agentd.actors.message import Status
from agentd.actors.money import Usage
from agentd.actors.outcome import Handoff, RunStatus

FORMAT = 2  # of everything that is stored: Redis keys, embedded state and JSONL

PublicEvent = dict[str, Any]


class _Event(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    seq: int
    timestamp: str
    run_id: str
    actor_id: str


class RunStarted(_Event, frozen=True, tag="run_start"):
    name: str
    format: int


class ActorCreated(_Event, frozen=True, tag="actor_create"):
    parent_id: str | None
    child_id: str
    name: str
    kind: Kind
    customer: str
    capabilities: Capabilities
    behavior: str
    item: str | None = None
    item_count: int | None = None


class MessageSent(_Event, frozen=True, tag="actor_send"):
    message_id: str
    kind: Literal["task", "message", "result", "notice"]
    sender: str = field(name="from")
    to: str
    customer: str
    payload_summary: str
    payload: Any = msgspec.UNSET  # only a message to `human` has it
    urgent: bool = False
    is_reply: bool = False  # a turn's closing text, for a person who had spoken: never a question

    @property
    def is_for_a_person(self) -> bool:
        return self.payload is not msgspec.UNSET


class MessageReceived(_Event, frozen=True, tag="actor_receive"):
    message_id: str


class MessageDropped(_Event, frozen=True, tag="message_dropped"):
    message_id: str
    kind: str
    sender: str = field(name="from")
    to: str
    reason: str


class BehaviorChanged(_Event, frozen=True, tag="actor_become"):
    new_behavior: str
    tools: tuple[str, ...]
    reason: str | None


class ActorWaits(_Event, frozen=True, tag="actor_wait"):
    waiting_for: str
    detail: str | None = None
    call_id: str | None = None  # these two are those of a call that needs approval
    input: dict[str, Any] | None = None


class ActorEnded(_Event, frozen=True, tag="actor_complete"):
    status: Status
    result_summary: str
    reason: str | None
    unconfirmed_usd: float = 0.0


class ModelCalled(_Event, frozen=True, tag="model_call"):
    model: str
    usage: Usage
    cost_usd: float
    cache_saved_usd: float
    stop_reason: str
    duration_ms: int
    request_id: str | None = None
    stop_details: dict[str, Any] | None = None  # why the model refused
    batched: bool = False
    text: str | None = None  # what the model said beside its tool calls


class ModelRetried(_Event, frozen=True, tag="model_retry"):
    reason: str
    unconfirmed_usd: float
    attempt: int | None = None
    delay_ms: int | None = None
    request_id: str | None = None


class ReuseStarted(_Event, frozen=True, tag="reuse_start"):
    earlier_run_id: str


class ModelReused(_Event, frozen=True, tag="model_reuse"):
    saved_usd: float


class ReuseEnded(_Event, frozen=True, tag="reuse_end"):
    reason: str


class ToolCalled(_Event, frozen=True, tag="tool_call"):
    tool: str
    call_id: str
    input_summary: str


class ToolReturned(_Event, frozen=True, tag="tool_result"):
    tool: str
    call_id: str | None  # None if it reports a tool that was left out
    is_error: bool
    result_summary: str
    saved: dict[str, str] | None = None  # in format 1: the git ref of each folder's saved work


class ToolDecided(_Event, frozen=True, tag="tool_decision"):
    tool: str
    call_id: str
    approved: bool
    always: bool
    by: str
    reason: str


class RunNotice(_Event, frozen=True, tag="run_notice"):
    text: str


class RunStopped(_Event, frozen=True):
    status: RunStatus
    reason: str | None
    result: Any
    handoffs: tuple[Handoff, ...]
    cost_usd: float
    unconfirmed_usd: float
    actors: int
    model_calls: int
    changed_files: tuple[str, ...] | None = None  # absent in format 1
    failed_items: int | None = None  # likewise
    projected_usd: float | None = None  # only after a sample
    reused_calls: int = 0
    branch: str | None = None


class RunPaused(RunStopped, frozen=True, tag="run_pause"):
    pass


class RunCompleted(RunStopped, frozen=True, tag="run_complete"):
    pass


class RunResumed(_Event, frozen=True, tag="run_resume"):
    cost_limit: float


Event = (
    RunStarted
    | ActorCreated
    | MessageSent
    | MessageReceived
    | MessageDropped
    | BehaviorChanged
    | ActorWaits
    | ActorEnded
    | ModelCalled
    | ModelRetried
    | ReuseStarted
    | ModelReused
    | ReuseEnded
    | ToolCalled
    | ToolReturned
    | ToolDecided
    | RunNotice
    | RunPaused
    | RunCompleted
    | RunResumed
)
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def decode_events(lines: str | bytes) -> list[Event]:
    """From JSON with one event on each line."""
    return _decoder.decode_lines(lines)


def as_public(event: Event) -> PublicEvent:
    public: PublicEvent = msgspec.json.decode(msgspec.json.encode(event))
    return public
