"""The tools `write` and `edit`."""

import difflib
import itertools
import re

from agentd.actors.grants import Access
from agentd.errors import ToolError
from agentd.text import shorten
from agentd.tools.arguments import Arguments
from agentd.tools.builtin import builtin
from agentd.tools.call_context import CallContext
from agentd.tools.documents.plain_text import in_the_style_of, is_binary, is_utf8, with_crlf
from agentd.tools.file_access import MAX_FILE, content_digest, locked_file
from agentd.tools.tool import Effect, ToolResult

_MOST_NAMED = 10  # lines, where `old` occurs on many
_MOST_REPLACED = 100_000


class Write(Arguments, frozen=True):
    """Create or replace a file, making its folders. To change part of a file, use edit."""

    path: str
    content: str


@builtin(Write, Effect.AT_MOST_ONCE)
def write(call: Write, context: CallContext) -> ToolResult:
    workspace, seen = context.workspace_for(call.path), context.call.seen
    if call.path.endswith("/"):
        raise ToolError(f"{call.path} would be a folder. Writing a file in it makes it.")
    real = workspace.check(call.path, Access.WRITE)
    with locked_file(workspace, real, create=True) as file:
        before = file.data or b""
        if file.data is not None and real in seen and seen[real] != content_digest(before):
            raise ToolError(f"{call.path} has changed since you read it. Read it again first.")
        if not is_utf8(before):
            raise ToolError(
                f"{call.path} is not UTF-8 text, so writing it anew would damage it. Use edit for"
                " its ASCII parts. If you do mean to replace it, convert or delete it first."
            )
        data = in_the_style_of(before, call.content.encode())
        file.store(data, commands_run=context.files.calls.has_commands())
    said = f"Wrote {len(data):,} bytes to {call.path}."
    if before and real not in seen:
        said += f" This replaced a file of {len(before):,} bytes that you had not read."
    return ToolResult(said, seen={real: content_digest(data)})


class Edit(Arguments, frozen=True):
    """Replace `old` with `new` in a file. It must occur exactly once, unless `replace_all`."""

    path: str
    old: str
    new: str
    replace_all: bool = False


@builtin(Edit, Effect.AT_MOST_ONCE)
def edit(call: Edit, context: CallContext) -> ToolResult:
    workspace, seen = context.workspace_for(call.path), context.call.seen
    real = workspace.check(call.path, Access.WRITE)
    if not call.old:
        raise ToolError("`old` is empty. Give the text to replace, or use write.")
    with locked_file(workspace, real, create=False) as file:
        if (before := file.data) is None:
            raise FileNotFoundError(2, "No such file or directory")
        matches = _occurrences(before, call.old)
        if not is_utf8(before):
            _refuse_damage(call, before, matches)
        _refuse_wrong_count(call, before, matches)
        after = _replaced(before, matches, call.new.encode())
        file.store(after, commands_run=context.files.calls.has_commands())
    # If somebody else has changed the file too, this actor has still not seen all of it.
    has_seen_all = seen.get(real) in (None, content_digest(before))
    times = f" {len(matches):,} times," if len(matches) > 1 else ""
    return ToolResult(
        f"Edited {call.path}{times} at {_lines_of(before, matches)}.",
        seen={real: content_digest(after)} if has_seen_all else {},
    )


def _occurrences(data: bytes, old: str) -> list[re.Match[bytes]]:
    """A line end in `old` matches either kind."""
    pattern = rb"\r?\n".join(map(re.escape, re.split(rb"\r?\n", old.encode())))
    return list(itertools.islice(re.finditer(pattern, data), _MOST_REPLACED + 1))


def _refuse_damage(call: Edit, data: bytes, matches: list[re.Match[bytes]]) -> None:
    """In a file of an unknown encoding, only ASCII that stands by itself is safe to change."""
    if is_binary(data):
        raise ToolError(f"{call.path} is not UTF-8 text, so an edit would damage it.")
    # In some encodings, the byte after one that is not ASCII belongs to the same character.
    splits_a_character = any(not data[m.start() - 1 : m.start()].isascii() for m in matches)
    if splits_a_character or not (call.old + call.new).isascii():
        raise ToolError(
            f"{call.path} is not UTF-8, so this edit could damage it. Keep `old` and `new` to"
            " ASCII, and do not begin right after a character that is not."
        )


def _refuse_wrong_count(call: Edit, data: bytes, matches: list[re.Match[bytes]]) -> None:
    if not matches:
        raise ToolError(f"`old` does not occur in the file. {_why_not(data, call.old)}")
    if len(matches) > 1 and not call.replace_all:
        raise ToolError(
            f"`old` occurs more than once, at {_lines_of(data, matches)}."
            " Include more around it, or set replace_all."
        )
    if len(matches) > _MOST_REPLACED or len(matches) * len(call.new) > MAX_FILE:
        raise ToolError("An edit makes at most 100,000 replacements, of 256 MB in all.")


def _replaced(data: bytes, matches: list[re.Match[bytes]], new: bytes) -> bytes:
    """Each replacement takes the line end of the line on which it begins."""
    parts, position, line_end, new_with_crlf = [], 0, -1, with_crlf(new)
    for match in matches:
        if line_end < match.start():
            line_end = data.find(b"\n", match.start())
            is_last_line = line_end < 0
            has_crlf = data.endswith(b"\r", 0, data.rfind(b"\n") if is_last_line else line_end)
            line_end = len(data) if is_last_line else line_end
        parts += [data[position : match.start()], new_with_crlf if has_crlf else new]
        position = match.end()
    return b"".join([*parts, data[position:]])


def _line_at(data: bytes, position: int) -> int:
    return data.count(b"\n", 0, position) + 1


def _lines_of(data: bytes, matches: list[re.Match[bytes]]) -> str:
    lines = dict.fromkeys(str(_line_at(data, match.start())) for match in matches[:_MOST_NAMED])
    more = " and on" if len(matches) > _MOST_NAMED else ""
    return f"{'lines' if len(lines) > 1 else 'line'} {', '.join(lines)}{more}"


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
