"""Text files. They are UTF-8, and no other encoding is ever guessed."""

import io
import itertools
import re
from codecs import BOM_UTF8

from agentd.errors import ToolError

PAGE_CHARACTERS = 36_000  # that one call of `read` gives
LINE_CHARACTERS = 2000
_LONE_LINE_CHARACTERS = 1_000_000  # of a line that is asked for by itself


def is_binary(data: bytes) -> bool:
    return data.find(b"\0", 0, 8192) >= 0


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return not is_binary(data)


def with_crlf(data: bytes) -> bytes:
    return re.sub(rb"\r?\n", b"\r\n", data)


def in_the_style_of(old: bytes, new: bytes) -> bytes:
    """Gives `new` the line ends and the byte order mark of `old`, which `read` does not show."""
    if 2 * old.count(b"\r\n") > old.count(b"\n"):
        new = with_crlf(new)
    return BOM_UTF8 + new.removeprefix(BOM_UTF8) if old.startswith(BOM_UTF8) else new


def numbered_lines(data: bytes, offset: int, limit: int) -> str:
    """As many of the lines as fit one page, and how to read on."""
    first = max(offset, 1)
    total = data.removesuffix(b"\n").count(b"\n") + 1 if data else 0
    if first > total > 0:
        raise ToolError(f"It has only {total} lines.")
    lines: list[str] = []
    room = PAGE_CHARACTERS
    wanted = itertools.islice(
        io.BytesIO(data), min(first - 1, total), min(first - 1 + limit, total)
    )
    for number, line in enumerate(wanted, first):
        text = _clipped(line.rstrip(b"\r\n").decode("utf-8-sig", "replace"), is_alone=limit == 1)
        room -= len(text) + 8
        if room < 0 and lines:
            break
        lines.append(f"{number}\t{text}")
    if (last := first + len(lines) - 1) < total:
        lines.append(f"[Lines {first} to {last} of {total}. Read on with offset {last + 1}.]")
    return "\n".join(lines) or "[The file is empty.]"


def _clipped(line: str, *, is_alone: bool) -> str:
    most = _LONE_LINE_CHARACTERS if is_alone else LINE_CHARACTERS
    if len(line) <= most:
        return line
    advice = "" if is_alone else " Read this line with limit 1."
    return f"{line[:most]}[{len(line) - most:,} more characters.{advice}]"
