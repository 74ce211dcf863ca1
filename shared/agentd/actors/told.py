"""What an agent has been told since its last reply, in a form that two runs can compare."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from agentd.actors import records
from agentd.actors.message import Message
from agentd.actors.records import Record
from agentd.text import digest

_ID_ENDING = re.compile(r"-([0-9a-z]{8})")
_MESSAGE_ID = re.compile(r"\w{8}-\d+$")  # ends a `dropped` notice


class Digests(NamedTuple):
    """The names of its fields are also the reasons why reuse ends."""

    prompt: str
    messages: str
    results: str


def comes_from_the_model(record: Record) -> bool:
    """Whether it is how a call went, or a compaction in place of a call."""
    if isinstance(record, records.Rejected):
        return record.reason != "output_schema"
    return isinstance(
        record,
        records.Replied
        | records.Compacted
        | records.Unsummarized
        | records.Overflowed
        | records.ImagesRefused,
    )


def id_endings(text: str) -> set[str]:
    """The random parts of the actors' ids in the text, and whatever else looks like one."""
    return set(_ID_ENDING.findall(text))


def with_ids_swapped(text: str, counterparts: Mapping[str, str]) -> str:
    if not counterparts:
        return text
    return re.sub("|".join(counterparts), lambda found: counterparts[found[0]], text)


class Told:
    """A fold over an agent's history. It leaves out budgets, times and the ids of calls."""

    def __init__(self) -> None:
        self._prompt = ""
        self._since_reply: list[Record] = []

    def apply(self, record: Record) -> None:
        if isinstance(record, records.PromptChanged):
            self._prompt = record.digest
        elif comes_from_the_model(record):
            self._since_reply = []
        elif isinstance(record, records.Opened) and record.forget:
            self._since_reply = [record]
        else:
            self._since_reply.append(record)

    def id_endings(self) -> set[str]:
        return id_endings(_json(self._since_reply))

    def digests(self, counterparts: Mapping[str, str]) -> Digests:
        """With each id in `counterparts` replaced by the one that it has in the other run."""

        def text_of(value: Any) -> str:
            return with_ids_swapped(_json(value), counterparts)

        def in_any_order(mail: list[Message]) -> list[str]:
            """Results are gathered as they happen to come in."""
            return sorted(text_of(_content(message)) for message in mail)

        messages, results = [], []
        for record in self._since_reply:
            match record:
                case records.Opened():
                    messages += [*in_any_order(record.messages), str(record.expected)]
                case records.Joined():
                    messages += (text_of(_content(message)) for message in record.messages)
                case records.Returned():
                    results.append(text_of(replace(record, call_id="", seen={})))
                case records.Decided() | records.Started() | records.NotStarted():
                    pass  # the model hears of these only through the call's result
                case _:
                    messages.append(text_of(record))
        behaviors = [r.behavior for r in self._since_reply if isinstance(r, records.Opened)]
        prompt = [self._prompt, *(text_of([b.prompt, b.context]) for b in behaviors if b)]
        return Digests(*(digest(_json(part).encode()) for part in (prompt, messages, results)))


def _content(message: Message) -> list[Any]:
    payload = _MESSAGE_ID.sub("", message.payload) if message.kind == "notice" else message.payload
    about = [message.kind, message.sender, message.customer, message.status, message.reason]
    return [*about, payload, message.context]


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
