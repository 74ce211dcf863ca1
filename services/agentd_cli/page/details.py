"""What the page asks for only when it is opened: an actor's conversation, and a run's changes."""

import asyncio
import difflib
import re

from agentd.actors.records import ToolCall
from agentd.backend import open_backend
from agentd.changes.review import Review, patch_of_a_copy
from agentd.runs import Run
from agentd.text import one_line, printable, shorten
from agentd_cli.page.rows import Json
from agentd_cli.saved_work import FoundWork, find_saved_work
from agentd_watcher.views import transcript
from agentd_watcher.views.transcript import Entry

_LONGEST_ENTRY = 40_000  # characters
_LONGEST_PATCH = 1_000_000


async def conversation(run_id: str, actor_id: str) -> Json:
    """On a backend of its own: to hold an embedded run open would keep `agentd resume` out."""
    async with open_backend() as backend:
        is_stored = backend.is_stored(run_id)
        stored = (
            await (await Run.open(backend, run_id)).stored_actor(actor_id) if is_stored else None
        )
    if not stored:
        return {"entries": [], "note": "Its conversation is no longer stored."}
    entries = [Entry("◇", "behavior", stored.behavior.prompt)] if stored.behavior.prompt else []
    entries += transcript.conversation(stored.conversation)
    unread = len(stored.mailbox)
    return {"entries": list(map(_entry, entries)), "note": f"{unread} unread." if unread else ""}


def _entry(entry: Entry) -> Json:
    heading, body, diff = entry.heading, entry.body, None
    if entry.call and (diff := _as_a_diff(entry.call)) is not None:
        heading, body = f"{heading} {entry.call.input.get('path', '')}", diff
    return {
        "direction": {"◀": "in", "▶": "out"}.get(entry.mark, "note"),
        "heading": one_line(heading),
        "body": printable(shorten(body, _LONGEST_ENTRY)),
        "is_code": bool(entry.call) or heading.startswith("tool "),
        "is_diff": diff is not None,
        "is_error": heading == "tool error",
    }


def _as_a_diff(call: ToolCall) -> str | None:
    match call.name, call.input:
        case "edit", {"old": str(old), "new": str(new)}:
            before, after = old.splitlines(), new.splitlines()
        case "write", {"content": str(content)}:
            before, after = [], content.splitlines()
        case _:
            return None
    lines = list(difflib.unified_diff(before, after, lineterm="", n=len(before)))
    return "\n".join(lines[3:]) if lines else None  # less the names and the one hunk's numbers


async def changes(run_id: str) -> Json:
    patch, left_out = await asyncio.to_thread(_patch, await find_saved_work(run_id))
    notes = [f"Changed, and not shown: {one_line(path)}" for path in left_out]
    if len(patch) > _LONGEST_PATCH:
        notes.append(f"This is only the beginning. For all of it: agentd diff {run_id}")
    text = patch[:_LONGEST_PATCH].decode(errors="replace")
    return {"files": list(map(_file, re.split(r"(?m)^diff --git ", text)[1:])), "notes": notes}


def _patch(found: FoundWork) -> tuple[bytes, list[str]]:
    saved, copy, *_ = found
    if copy:
        return patch_of_a_copy(copy, summary=False)
    if not (journal := saved.as_of_now()):
        return b"", []
    with Review.open(saved, journal) as review:
        return review.patch(summary=False), [*review.too_large(), *review.unclear()]


def _file(patch: str) -> Json:
    """From one file's part of a patch, which begins with its name twice: `a/NAME b/NAME`."""
    head, found, hunks = patch.partition("\n@@ ")
    names = head.partition("\n")[0]
    lines = f"@@ {hunks}".removesuffix("\n").split("\n") if found else []
    telling = ("new file", "deleted file", "new mode", "GIT binary")
    return {
        "path": one_line(names[len(names) // 2 + 1 :].strip('"').removeprefix("b/")),
        "note": ", ".join(word.removeprefix("GIT ") for word in telling if f"\n{word}" in head),
        "added": sum(line.startswith("+") for line in lines),
        "removed": sum(line.startswith("-") for line in lines),
        "diff": printable("\n".join(lines)),
    }
