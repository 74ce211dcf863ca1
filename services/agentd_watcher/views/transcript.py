"""An actor's conversation for a person to read, and a run's messages as a diagram."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agentd.actors import records
from agentd.actors.events import BehaviorChanged, Event, MessageSent
from agentd.actors.message import Message
from agentd.text import as_text, one_line, printable


def section(heading: str, body: str = "") -> str:
    """The body is indented, so that none of it can pass for a heading."""
    return f"{one_line(heading)}\n{textwrap.indent(printable(body), '    ')}".rstrip()


class Entry(NamedTuple):
    """One part of a conversation."""

    mark: str  # ◀ for what the actor is told, ▶ for what it does, and ◇ for what happens to it
    heading: str
    body: str = ""
    call: records.ToolCall | None = None

    def as_section(self) -> str:
        return section(f"{self.mark} {self.heading}", self.body)


def message_entry(message: Message) -> Entry:
    status = f", {message.status}" if message.status else ""
    if message.status and message.reason:
        status += f": {message.reason}"
    context = "".join(f"\n\n[{name}]\n{as_text(value)}" for name, value in message.context.items())
    return Entry(
        "◀", f"{message.kind} from {message.sender}{status}", as_text(message.payload) + context
    )


def conversation(history: Iterable[records.Record]) -> Iterator[Entry]:
    for record in history:
        match record:
            case records.Opened():
                if record.changed and record.behavior:
                    forgot = ", forgetting all before" if record.forget else ""
                    yield Entry("◇", f"new behavior{forgot}", record.behavior.prompt)
                yield from map(message_entry, record.messages)
            case records.Joined():
                yield from map(message_entry, record.messages)
            case records.Continued():
                yield Entry(
                    "◇", f"all the above was said in {record.actor_id}, which this continues"
                )
            case records.Unsummarized():
                yield Entry("◇", f"a summary was not used: {record.reason}")
            case records.Replied():
                thoughts = (block.get("thinking") for block in record.content)
                yield from (Entry("▶", "thinks", thought) for thought in thoughts if thought)
                if record.text:
                    yield Entry("▶", "says", record.text)
                for call in record.calls:
                    arguments = "\n".join(f"{k}: {as_text(v)}" for k, v in call.input.items())
                    yield Entry("▶", f"calls {call.name}", arguments, call)
            case records.Returned():
                yield Entry("◀", "tool error" if record.is_error else "tool result", record.text)
            case records.Rejected():
                yield Entry("◇", f"a reply was not used: {record.reason}", record.explanation)
            case records.Decided():
                verdict = "approved" if record.approved else "denied"
                yield Entry("◇", f"{record.by or 'a person'} {verdict} the call", record.reason)
            case records.Compacted():
                yield Entry("◇", "compacted", record.text)
            case records.Launched():
                yield Entry("▶", "starts", "\n".join(record.jobs))


def mermaid(events: Iterable[Event]) -> Iterator[str]:
    def text(words: str) -> str:
        return re.sub(r"[^\w .,?!'/=+-]", lambda found: f"#{ord(found[0])};", one_line(words)[:60])

    names: dict[str, str] = {}
    yield "sequenceDiagram"
    for event in events:
        if not isinstance(event, MessageSent | BehaviorChanged):
            continue
        parties = [event.sender, event.to] if isinstance(event, MessageSent) else [event.actor_id]
        for party in parties:
            if party not in names:
                names[party] = f"p{len(names)}"
                yield f"    participant {names[party]} as {party}"
        if isinstance(event, BehaviorChanged):
            yield f"    Note over {names[parties[0]]}: became {text(event.new_behavior)}"
        else:
            arrow = "-->>" if event.kind == "result" else "->>"
            route = arrow.join(names[party] for party in parties)
            yield f"    {route}: {event.kind} {text(event.payload_summary)}"
