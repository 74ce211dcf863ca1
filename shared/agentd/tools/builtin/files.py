"""The tools `read`, `write` and `edit`."""

import difflib
import hashlib
import io
import itertools
import re
from typing import Annotated

from msgspec import Meta

from agentd.actors.grants import Access
from agentd.errors import ToolError
from agentd.text import shorten
from agentd.tools.arguments import Arguments
from agentd.tools.builtin import builtin
from agentd.tools.call_context import CallContext
from agentd.tools.file_access import is_binary, locked_file, read_file
from agentd.tools.tool import Effect, ToolResult

PAGE_CHARACTERS = 36_000


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Read(Arguments, frozen=True):
    """Read a text file. Lines come numbered; the numbers are not part of the file."""

    path: str
    offset: Annotated[int, Meta(ge=0, description="First line, from 1")] = 1
    limit: Annotated[int, Meta(ge=1, description="Lines")] = 2000


@builtin(Read, Effect.READS)
def read(call: Read, context: CallContext) -> ToolResult:
    workspace = context.workspace_for(call.path)
    real = workspace.check(call.path, Access.READ)
    parent, _, name = real.rpartition("/")
    if (data := workspace.substitute(real)) is None:
        with workspace.open_folder(parent) as folder:
            data, _ = read_file(name, folder)
    if is_binary(data):
        raise ToolError(f"{call.path} is not UTF-8 text. It has {len(data):,} bytes.")
    first = max(call.offset, 1)
    total = data.removesuffix(b"\n").count(b"\n") + 1 if data else 0
    if first > total > 0:
        raise ToolError(f"{call.path} has only {total} lines.")
    lines: list[str] = []
    room = PAGE_CHARACTERS
    wanted = itertools.islice(io.BytesIO(data), first - 1, min(first - 1 + call.limit, total))
    for number, line in enumerate(wanted, first):
        text = line.rstrip(b"\r\n").decode("utf-8-sig", "replace")
        room -= len(text) + 8
        if room < 0 and lines:
            break
        lines.append(f"{number}\t{text}")
    if (last := first + len(lines) - 1) < total:
        lines.append(f"[Lines {first} to {last} of {total}. Read on with offset {last + 1}.]")
    return ToolResult("\n".join(lines) or "[The file is empty.]", seen={real: _digest(data)})


class Write(Arguments, frozen=True):
    """Create or replace a file, making its folders. To change part of a file, use edit."""

    path: str
    content: str


@builtin(Write, Effect.AT_MOST_ONCE)
def write(call: Write, context: CallContext) -> ToolResult:
    workspace, seen = context.workspace_for(call.path), context.call.seen
    if call.path.endswith("/"):
        raise ToolError(f"{call.path} would be a folder. Writing a file in it makes it.")
    real, data = workspace.check(call.path, Access.WRITE), call.content.encode()
    with locked_file(workspace, real, create=True) as file:
        if file.data is not None and real in seen and seen[real] != _digest(file.data):
            raise ToolError(f"{call.path} has changed since you read it. Read it again first.")
        file.store(data, commands_run=context.run.saved.calls.has_commands())
    said = f"Wrote {len(data):,} bytes to {call.path}."
    if file.data and real not in seen:
        said += f" This replaced a file of {len(file.data):,} bytes that you had not read."
    return ToolResult(said, seen={real: _digest(data)})


class Edit(Arguments, frozen=True):
    """Replace `old`, which must occur exactly once in the file, with `new`."""

    path: str
    old: str
    new: str


@builtin(Edit, Effect.AT_MOST_ONCE)
def edit(call: Edit, context: CallContext) -> ToolResult:
    workspace, seen = context.workspace_for(call.path), context.call.seen
    real = workspace.check(call.path, Access.WRITE)
    if not call.old:
        raise ToolError("`old` is empty. Give the text to replace, or use write.")
    with locked_file(workspace, real, create=False) as file:
        if (before := file.data) is None:
            raise FileNotFoundError(2, "No such file or directory")
        start, stop = _only_match(before, call.old)
        line_end = before.find(b"\n", start)
        line_end = before.rfind(b"\n") if line_end < 0 else line_end
        crlf = line_end > 0 and before[line_end - 1] == ord("\r")
        new = re.sub(rb"\r?\n", b"\r\n", call.new.encode()) if crlf else call.new.encode()
        after = before[:start] + new + before[stop:]
        file.store(after, commands_run=context.run.saved.calls.has_commands())
    # If somebody else has changed the file too, this actor has still not seen all of it.
    has_seen_all = seen.get(real) in (None, _digest(before))
    return ToolResult(
        f"Edited {call.path} at line {_line_at(before, start)}.",
        seen={real: _digest(after)} if has_seen_all else {},
    )


def _line_at(data: bytes, position: int) -> int:
    return data.count(b"\n", 0, position) + 1


def _only_match(data: bytes, old: str) -> tuple[int, int]:
    pattern = rb"\r?\n".join(map(re.escape, re.split(rb"\r?\n", old.encode())))
    matches = list(itertools.islice(re.finditer(pattern, data), 10))
    if len(matches) == 1:
        return matches[0].span()
    if matches:
        lines = ", ".join(str(_line_at(data, match.start())) for match in matches)
        raise ToolError(f"`old` occurs more than once, at lines {lines}. Include more around it.")
    raise ToolError(f"`old` does not occur in the file. {_why_not(data, old)}")


def _why_not(data: bytes, old: str) -> str:
    words = old.encode().split()
    if words and (loose := re.search(rb"\s+".join(map(re.escape, words)), data)):
        exact = data[data.rfind(b"\n", 0, loose.start()) + 1 : loose.end()].decode(errors="replace")
        place = _line_at(data, loose.start())
        return f"At line {place} it differs only in white space:\n{shorten(exact, 2000)}"
    lines = [line[:300] for line in data[:1_000_000].decode(errors="replace").split("\n")]
    missing = [line for line in old.split("\n") if line.strip() and line.encode() not in data]
    for near in difflib.get_close_matches(missing[0][:300], lines, n=1) if missing else ():
        return f"The nearest to {missing[0][:300]!r} is line {lines.index(near) + 1}: {near!r}"
    return "Read it again, and copy the text exactly, without line numbers."
