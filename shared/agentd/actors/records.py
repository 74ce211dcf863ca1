"""An actor's history: an append-only list of these, from which any worker rebuilds its state."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from agentd.actors.blueprint import Behavior, Workflow
from agentd.actors.message import Message

Block = dict[str, Any]  # a content block, as the API has them
_THINKING = ("thinking", "redacted_thinking")


def text_of(content: list[Block]) -> str:
    return "".join(block["text"] for block in content if block["type"] == "text")


class Wait(Struct, frozen=True, omit_defaults=True):
    until: Literal["all", "any"] = "all"
    timeout: float | None = None


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    input: dict[str, Any]


class _Record(Struct, frozen=True, omit_defaults=True, tag=str.lower):
    pass


class Opened(_Record, frozen=True):
    """A turn began. Redis writes this in the step that takes the messages from the mailbox."""

    messages: list[Message]
    usd_left: float
    expected: int = 0  # results still to come
    behavior: Behavior | None = None  # present when it is not the last turn's
    changed: bool = False
    forget: bool = False


class Joined(_Record, frozen=True):
    """Urgent messages joined the turn. Redis writes this too, just before a call of the model."""

    messages: list[Message]


class Continued(_Record, frozen=True):
    """The records before this one are a copy of the history of an agent that has finished."""

    actor_id: str
    replies: int  # among those records
    is_unmerged: bool = False  # it worked in a private copy, whose changes are not in the files


class PromptChanged(_Record, frozen=True, tag="bound"):
    """The system prompt or the tools are new, so all earlier thinking is dropped for good."""

    fingerprint: str
    digest: str = ""  # the same for the same prompt in another run, which can then reuse this one


class Replied(_Record, frozen=True):
    content: list[Block]
    tokens: int  # of the prompt and the reply together
    size: int  # of the request, in bytes

    @property
    def text(self) -> str:
        return text_of(self.content)

    @property
    def without_thinking(self) -> list[Block]:
        return [block for block in self.content if block["type"] not in _THINKING]

    @property
    def calls(self) -> list[ToolCall]:
        uses = (block for block in self.content if block["type"] == "tool_use")
        return [ToolCall(use["id"], use["name"], use["input"]) for use in uses]


class Rejected(_Record, frozen=True):
    """A reply that cannot be used, and what the model is told of it."""

    reason: str
    explanation: str


class Decided(_Record, frozen=True):
    call_id: str
    approved: bool
    reason: str = ""
    by: str = ""


class Started(_Record, frozen=True):
    """A call with effects began. If no result follows, it may have partly run."""

    call_id: str


class NotStarted(_Record, frozen=True):
    """A call that was marked as started could not be sent, so it may be tried again."""

    call_id: str


class Returned(_Record, frozen=True):
    call_id: str
    text: str
    is_error: bool = False
    wait: Wait | None = None
    seen: dict[str, str] = {}  # the digests of files, as this actor last saw them
    failure: str | None = None  # why it failed, in a few words
    attachments: tuple[Block, ...] = ()  # what follows the text, such as images
    ends_turn: bool = False  # once the reply's other calls have run
    instructions: dict[str, str] = {}  # the project's, by path, for the folder of a file it read


class ImagesRefused(_Record, frozen=True):
    """The API would not take an image, so none of those so far is sent again."""


class Overflowed(_Record, frozen=True):
    """The API found the prompt too long for a window of this size."""

    window: int


class Unsummarized(_Record, frozen=True):
    """A summary was asked for, and what came cannot be used."""

    reason: str


class Compacted(_Record, frozen=True):
    """All earlier records are replaced by this one."""

    text: str
    limit: int  # characters of the text that the model is shown
    task: str
    behavior: Behavior
    window: int
    seen: dict[str, str] = {}
    shortened: bool = False
    from_people: tuple[str, ...] = ()  # all that they have said to the actor, each in its frame
    attachments: tuple[Block, ...] = ()  # the images that it has not yet acted on


class Launched(_Record, frozen=True):
    """A workflow made these children, each for the job with that key."""

    jobs: dict[str, str]


Record = (
    Opened
    | Joined
    | Continued
    | PromptChanged
    | Replied
    | Rejected
    | Decided
    | Started
    | NotStarted
    | Returned
    | ImagesRefused
    | Overflowed
    | Unsummarized
    | Compacted
    | Workflow
    | Launched
)
_decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


def decode_record(raw: str | bytes) -> Record:
    return _decoder.decode(raw)
