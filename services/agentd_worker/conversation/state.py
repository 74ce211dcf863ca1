"""An agent's state, as a fold over its history. What goes to the API is kept as ready bytes."""

from typing import NamedTuple

from msgspec import Raw

from agentd.actors import records
from agentd.actors.blueprint import Behavior
from agentd.actors.ids import HUMAN
from agentd.actors.message import Message
from agentd.actors.records import Block, Decided, Record, Replied, ToolCall, Wait
from agentd.actors.told import Told
from agentd_worker.conversation import frames
from agentd_worker.conversation.images import TOO_MANY, Images, without_images
from agentd_worker.conversation.repeats import Repeats
from agentd_worker.model.request import ModelRequest, blocks_of, message

BYTES_A_TOKEN = 3  # a token is seldom fewer
_LOOKBACK = 18  # blocks behind a breakpoint in which the cache is sure to look for an earlier one
_MOST_MISSES = 2
_NO_RESULT = "This call has no result, since its run ended first. It may have partly run."
_CONTINUED = (
    "The run above has ended, and its other actors are gone. You go on in a new run, with a new"
    " id and a new budget. Files may have changed meanwhile."
)
_UNMERGED = "Your earlier changes were made in a private copy, and none of them is in the files."


class Exchange(NamedTuple):
    user: Raw
    assistant: Raw
    without_thinking: Raw  # the same reply, for when its thinking can no longer be sent
    images: Images  # in the user's message


class Conversation:
    def __init__(self, start: int, window: int) -> None:
        self.length, self.window = start, window
        self.behavior = Behavior()
        self.told = Told()
        self.inherited_replies = 0  # those of the agent that it continues
        self._full_window = window  # shortening goes by this, so that every worker shortens alike
        self._forget()

    def _forget(self) -> None:
        self.task = ""
        self.from_people: list[str] = []  # all that they have said since the task
        self.exchanges: list[Exchange] = []
        self.unanswered: list[Block] = []  # the blocks of the next user message
        self.fingerprint = ""
        self.tokens = self.size = 0  # as the last call under this fingerprint reported them
        self.seen: dict[str, str] = {}  # the digest of each file, as the actor last saw it
        self.known_instructions = frozenset[str]()  # the paths of those that came with a file
        self.shortened = False  # whether some text has been, so that `read_more` is of use
        self.overflows = 0  # calls in a row that the API found too long
        self.failed_summaries: list[str] = []  # why each could not be used
        self._images = self._new_images = Images()  # all, and those in the next user message
        self._repeats = Repeats()
        self._reply_blocks = 0
        self._begin_turn()

    def _begin_turn(self) -> None:
        self.unfinished_reply: Replied | None = None
        self.calls_without_result: dict[str, ToolCall] = {}
        self.started: set[str] = set()
        self.decisions: dict[str, Decided] = {}
        self.wait: Wait | None = None
        self.ends_turn = False  # once the unfinished reply's calls have run
        self.misses: list[str] = []  # why the last replies in a row could not be used
        self.schema_misses = 0

    @property
    def failure(self) -> str | None:
        if self._repeats.is_stuck:
            return "stuck"
        if self.schema_misses > _MOST_MISSES:
            return "output_schema"
        hopeless = len(self.misses) > _MOST_MISSES or "refusal" in self.misses
        return self.misses[-1] if hopeless else None

    def apply(self, record: Record) -> None:
        index, self.length = self.length, self.length + 1
        self.told.apply(record)
        match record:
            case records.Opened():
                self._open(record, index)
            case records.Joined():
                self._say("\n\n".join(self._receive(record.messages, index)))
            case records.Continued():
                self._continue(record, index)
            case records.PromptChanged():
                self.fingerprint = record.fingerprint
                self._drop_thinking()
            case records.Replied():
                self._reply(record)
            case records.Rejected():
                self._reject(record)
            case records.Decided():
                self._decide(record)
            case records.NotStarted():
                self.started.discard(record.call_id)
            case records.Started():
                self.started.add(record.call_id)
            case records.Returned():
                self._return(record, index)
            case records.ImagesRefused():
                self._drop_all_images()
            case records.Overflowed():
                self.window, self.overflows = min(record.window, self.window), self.overflows + 1
            case records.Unsummarized():
                self.failed_summaries.append(record.reason)
            case records.Compacted():
                self._restart(record, index)

    def _say(self, text: str) -> None:
        self.unanswered.append({"type": "text", "text": text})

    def _open(self, record: records.Opened, index: int) -> None:
        if record.forget:
            self._forget()
        self._begin_turn()
        self.behavior = record.behavior or self.behavior
        framed = self._receive(record.messages, index)
        if record.messages[0].kind == "task":  # an agent that is continued has several
            self.task = f"{self.task}\n\n{framed[0]}".lstrip()
        self._say(frames.opening(record, framed))

    def _receive(self, messages: list[Message], index: int) -> list[str]:
        """Gives each in its frame."""
        framed, shortened = frames.framed_messages(messages, index, self._full_window)
        self.shortened |= shortened
        for received, text in zip(messages, framed, strict=True):
            if received.kind == "message" and received.sender == HUMAN:
                self.from_people.append(text)
                self._repeats = Repeats()
        return framed

    def _continue(self, record: records.Continued, index: int) -> None:
        for call_id in list(self.calls_without_result):
            self._return(records.Returned(call_id, _NO_RESULT, is_error=True), index)
        self.inherited_replies, self._repeats = record.replies, Repeats()
        self.overflows, self.failed_summaries = 0, []
        self._say(f"{_CONTINUED} {_UNMERGED}" if record.is_unmerged else _CONTINUED)

    def _restart(self, record: records.Compacted, index: int) -> None:
        self._forget()
        self.task, self.behavior, self.window = record.task, record.behavior, record.window
        self.seen, self.from_people = dict(record.seen), list(record.from_people)
        self.shortened = record.shortened or len(record.text) > record.limit
        self._say(frames.fit(record.text, record.limit, index))
        self.unanswered += map(self._admit, record.attachments)

    def _reject(self, record: records.Rejected) -> None:
        self.unfinished_reply = None
        if record.reason == "output_schema":
            self.schema_misses += 1
        else:
            self.misses.append(record.reason)
        self._say(record.explanation)

    def _decide(self, record: Decided) -> None:
        self.decisions[record.call_id] = record
        call = self.calls_without_result.get(record.call_id)
        if call and record.reason and not record.approved:
            self.from_people.append(frames.frame("denial", {"tool": call.name}, record.reason))

    def _reply(self, record: Replied) -> None:
        whole = message("assistant", record.content)
        rest = record.without_thinking
        without_thinking = whole if len(rest) == len(record.content) else message("assistant", rest)
        user = message("user", self.unanswered)
        self.exchanges.append(Exchange(user, whole, without_thinking, self._new_images))
        self.unanswered, self._new_images, self._reply_blocks = [], Images(), len(record.content)
        self._repeats.note_reply()
        self.tokens, self.size = record.tokens, record.size
        self.unfinished_reply, self.misses, self.overflows = record, [], 0
        self.calls_without_result = {call.id: call for call in record.calls}
        self.started, self.decisions = set(), {}

    def _return(self, record: records.Returned, index: int) -> None:
        limit = min(frames.TOOL_OUTPUT, self._full_window)
        self.shortened |= len(record.text) > limit
        text = frames.fit(record.text, limit, index) if record.text.strip() else "[Nothing.]"
        if call := self.calls_without_result.pop(record.call_id, None):
            text += self._repeats.note_result(call, record)
        for path, instructions in record.instructions.items():
            if path not in self.known_instructions:  # reads that run together all bring them
                self.known_instructions |= {path}
                text += f"\n\n{frames.project_instructions(path, instructions)}"
        attachments = [self._admit(block) for block in record.attachments]
        content = [{"type": "text", "text": text}, *attachments] if attachments else text
        block = {"type": "tool_result", "tool_use_id": record.call_id, "content": content}
        self.unanswered.append(block | {"is_error": True} if record.is_error else block)
        self.seen |= record.seen
        self.wait = record.wait or self.wait
        self.ends_turn |= record.ends_turn
        if not (self.calls_without_result or self.wait or self.ends_turn):
            self.unfinished_reply = None

    def _drop_thinking(self) -> None:
        """It is bound to all that came before it, and so are the figures of the last call."""
        self.exchanges = [e._replace(assistant=e.without_thinking) for e in self.exchanges]
        self.tokens = self.size = 0

    def _admit(self, block: Block) -> Block:
        """Makes room for a new image. Gives it, or a note if there are too many new ones."""
        if block["type"] != "image":
            return block
        image = Images.of(block)
        if self._new_images.plus(image).share_of_limit(self._full_window) > 1:
            return TOO_MANY
        self._images, self._new_images = self._images.plus(image), self._new_images.plus(image)
        if self._images.share_of_limit(self._full_window) > 1:
            self._drop_old_images(down_to=0.5)  # many at a time, since each time voids the cache
        return block

    def _drop_old_images(self, *, down_to: float) -> None:
        for position, exchange in enumerate(self.exchanges):
            if exchange.images.number and self._images.share_of_limit(self._full_window) > down_to:
                user = message("user", without_images(blocks_of(exchange.user)))
                self.exchanges[position] = exchange._replace(user=user, images=Images())
                self._images = self._images.minus(exchange.images)
        self._drop_thinking()

    def _drop_all_images(self) -> None:
        self._drop_old_images(down_to=0)
        self.unanswered = without_images(self.unanswered)
        self._images = self._new_images = Images()

    @property
    def has_images(self) -> bool:
        return self._images.number > 0

    def size_of(self, request: ModelRequest, *, with_new_images: bool = True) -> int:
        """In bytes, but with each image counted as text that has as many tokens."""
        images = self._images if with_new_images else self._images.minus(self._new_images)
        return request.size() - images.size + BYTES_A_TOKEN * images.tokens

    def most_tokens(self, size: int) -> int:
        """A bound on the prompt of the next request, if it has that size."""
        return self.tokens + max(size - self.size, 0)

    def likely_tokens(self, size: int) -> int:
        return self.tokens + (size - self.size) // BYTES_A_TOKEN

    def messages(self, *, cached: bool) -> list[Raw]:
        """With a cache breakpoint at the end, and at the last call's end if that is far behind."""
        messages = [part for exchange in self.exchanges for part in exchange[:2]]
        if cached and messages and self._reply_blocks + len(self.unanswered) > _LOOKBACK:
            messages[-2] = message("user", blocks_of(messages[-2]), cached=True)
        return [*messages, message("user", self.unanswered, cached=cached)]

    def messages_ending_in(self, blocks: list[Block], *, cached: bool) -> list[Raw]:
        """For a last call, which reads the cache and has no reason to write to it."""
        messages = [part for exchange in self.exchanges for part in exchange[:2]]
        messages[-2] = message("user", blocks_of(messages[-2]), cached=cached)
        return [*messages, message("user", blocks)]
