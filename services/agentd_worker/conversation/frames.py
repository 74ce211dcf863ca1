"""Messages as the model reads them."""

import hashlib
import json
import re

from agentd.actors.message import Message
from agentd.actors.money import usd
from agentd.actors.records import Compacted, Joined, Opened, Record, Returned
from agentd.text import as_text, shorten

TOOL_OUTPUT = 40_000  # characters that the model is shown of one output
_GATHERED = 400_000  # and of all the messages of one turn


def frame(name: str, attributes: dict[str, str | None], body: str) -> str:
    """Puts the body between two tags. They end in its digest, so it cannot hold the closing one."""
    mark = hashlib.blake2b(body.encode()).hexdigest()
    tag = next(tag for size in range(6, 129) if (tag := f"{name}-{mark[:size]}") not in body)
    said = "".join(
        f" {key}={json.dumps(text, ensure_ascii=False)}" for key, text in attributes.items() if text
    )
    return f"<{tag}{said}>\n{body}\n</{tag}>"


def project_instructions(path: str, text: str) -> str:
    return frame("project-instructions", {"path": path}, text)


def body_of(message: Message) -> str:
    given = (frame("context", {"name": k}, as_text(v)) for k, v in message.context.items())
    return "\n\n".join([as_text(message.payload), *given])


def fit(text: str, limit: int, reference: object) -> str:
    return shorten(text, limit, f' To read them: read_more(id="{reference}", offset={{offset}}).')


def parse_reference(reference: str) -> tuple[int, int] | None:
    """The index of the record, and of the message in it, that a reference in `fit` names."""
    found = re.fullmatch(r"(\d{1,9})(?:\.(\d{1,6}))?", reference)
    return (int(found[1]), int(found[2] or 0)) if found else None


def full_text(record: Record, part: int) -> str | None:
    """The text that a reference in `fit` stands for."""
    match record:
        case Opened() | Joined() if part < len(record.messages):
            return body_of(record.messages[part])
        case Returned() | Compacted():
            return record.text
    return None


def framed_messages(messages: list[Message], index: int, window: int) -> tuple[list[str], bool]:
    """Those of the record at `index`, and whether any had to be shortened."""
    bodies = [body_of(message) for message in messages]
    share = _fair_share([len(body) for body in bodies], min(_GATHERED, window))
    parts, shortened = [], False
    for part, (message, body) in enumerate(zip(messages, bodies, strict=True)):
        fits_whole = message.kind == "task" and len(body) <= 4 * window
        limit = len(body) if fits_whole else share
        shortened |= len(body) > limit
        about = {"kind": message.kind, "from": message.sender, "customer": message.customer}
        status = {"status": message.status, "reason": message.status and message.reason}
        parts.append(frame("message", about | status, fit(body, limit, f"{index}.{part}")))
    return parts, shortened


def opening(record: Opened, framed: list[str]) -> str:
    """What begins a turn: its messages, and how the actor stands."""
    changed = ["Your new behavior has begun."] if record.changed else []
    awaited = f" Results still to come: {record.expected}." if record.expected else ""
    return "\n\n".join([*changed, *framed, f"Budget left: {usd(record.usd_left)}.{awaited}"])


def _fair_share(sizes: list[int], room: int) -> int:
    """The limit under which short texts stay whole and long ones share the rest."""
    for position, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - position)):
            return max(share, 400)
        room -= size
    return max(sizes)
