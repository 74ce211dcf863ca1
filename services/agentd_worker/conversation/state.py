"""An agent's state, as a fold over its history. What goes to the API is kept as ready bytes."""

from typing import NamedTuple

from msgspec import Raw

from agentd.actors import records
from agentd.actors.blueprint import Behavior
from agentd.actors.records import Block, Decided, Record, Replied, ToolCall, Wait
from agentd_worker.conversation import frames
from agentd_worker.model.request import blocks_of, message

_THINKING = ("thinking", "redacted_thinking")
_LOOKBACK = 18  # blocks behind a breakpoint in which the cache is sure to look for an earlier one
_MOST_MISSES = 2


class Exchange(NamedTuple):
    user: Raw
    assistant: Raw
    without_thinking: Raw  # the same reply, for when its thinking can no longer be sent


class Conversation:
    def __init__(self, start: int, window: int) -> None:
        self.length, self.window = start, window
        self.behavior = Behavior()
        self._full_window = window  # shortening goes by this, so that every worker shortens alike
        self._forget()

    def _forget(self) -> None:
        self.task = ""
        self.exchanges: list[Exchange] = []
        self.unanswered: list[Block] = []  # the blocks of the next user message
        self.fingerprint = ""
        self.tokens = self.size = 0  # as the last call under this fingerprint reported them
        self.seen: dict[str, str] = {}  # the digest of each file, as the actor last saw it
        self.shortened = False  # whether some text has been, so that `read_more` is of use
        self.overflows = 0  # calls in a row that the API found too long
        self._reply_blocks = 0
        self._begin_turn()

    def _begin_turn(self) -> None:
        self.unfinished_reply: Replied | None = None
        self.calls_without_result: dict[str, ToolCall] = {}
        self.started: set[str] = set()
        self.decisions: dict[str, Decided] = {}
        self.wait: Wait | None = None
        self.misses: list[str] = []  # why the last replies in a row could not be used
        self.schema_misses = 0

    @property
    def failure(self) -> str | None:
        if self.schema_misses > _MOST_MISSES:
            return "output_schema"
        hopeless = len(self.misses) > _MOST_MISSES or "refusal" in self.misses
        return self.misses[-1] if hopeless else None

    def apply(self, record: Record) -> None:
        index, self.length = self.length, self.length + 1
        match record:
            case records.Opened():
                self._open(record, index)
            case records.PromptChanged():
                self.fingerprint, self.tokens, self.size = record.fingerprint, 0, 0
                self.exchanges = [e._replace(assistant=e.without_thinking) for e in self.exchanges]
            case records.Replied():
                self._reply(record)
            case records.Rejected():
                self.unfinished_reply = None
                if record.reason == "output_schema":
                    self.schema_misses += 1
                else:
                    self.misses.append(record.reason)
                self._say(record.explanation)
            case records.Decided():
                self.decisions[record.call_id] = record
            case records.Started():
                self.started.add(record.call_id)
            case records.Returned():
                self._return(record, index)
            case records.Overflowed():
                self.window, self.overflows = min(record.window, self.window), self.overflows + 1
            case records.Compacted():
                self._forget()
                self.task, self.behavior, self.window = record.task, record.behavior, record.window
                self.seen = dict(record.seen)
                self.shortened = record.shortened or len(record.text) > record.limit
                self._say(frames.fit(record.text, record.limit, index))

    def _say(self, text: str) -> None:
        self.unanswered.append({"type": "text", "text": text})

    def _open(self, record: records.Opened, index: int) -> None:
        if record.forget:
            self._forget()
        self._begin_turn()
        self.behavior = record.behavior or self.behavior
        text, shortened = frames.opening(record, index, self._full_window)
        self.task = text if record.messages[0].kind == "task" else self.task
        self.shortened |= shortened
        self._say(text)

    def _reply(self, record: Replied) -> None:
        whole = message("assistant", record.content)
        rest = [block for block in record.content if block["type"] not in _THINKING]
        without_thinking = whole if len(rest) == len(record.content) else message("assistant", rest)
        self.exchanges.append(Exchange(message("user", self.unanswered), whole, without_thinking))
        self.unanswered, self._reply_blocks = [], len(record.content)
        self.tokens, self.size = record.tokens, record.size
        self.unfinished_reply, self.misses, self.overflows = record, [], 0
        self.calls_without_result = {call.id: call for call in record.calls}
        self.started, self.decisions = set(), {}

    def _return(self, record: records.Returned, index: int) -> None:
        limit = min(frames.TOOL_OUTPUT, self._full_window)
        self.shortened |= len(record.text) > limit
        text = frames.fit(record.text, limit, index) if record.text.strip() else "[Nothing.]"
        content = (
            [{"type": "text", "text": text}, *record.attachments] if record.attachments else text
        )
        block = {"type": "tool_result", "tool_use_id": record.call_id, "content": content}
        self.unanswered.append(block | {"is_error": True} if record.is_error else block)
        self.seen |= record.seen
        self.wait = record.wait or self.wait
        self.calls_without_result.pop(record.call_id, None)
        if not self.calls_without_result and not self.wait:
            self.unfinished_reply = None

    def messages(self, *, cached: bool) -> list[Raw]:
        """With a cache breakpoint at the end, and at the last call's end if that is far behind."""
        messages = [part for exchange in self.exchanges for part in exchange[:2]]
        if cached and messages and self._reply_blocks + len(self.unanswered) > _LOOKBACK:
            messages[-2] = message("user", blocks_of(messages[-2]), cached=True)
        return [*messages, message("user", self.unanswered, cached=cached)]
