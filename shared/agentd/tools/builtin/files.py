"""The tools `read`, `write` and `edit`."""

import difflib
import fcntl
import hashlib
import io
import itertools
import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agentd.actors.grants import Access
from agentd.errors import ToolError
from agentd.text import shorten
from agentd.tools.calls import Edit, Outcome, Read, Write
from agentd.tools.workspace import Workspace

MAX_FILE = 256 * 1024 * 1024
PAGE_CHARACTERS = 36_000


def read_file(name: str, folder: int) -> tuple[bytes, os.stat_result]:
    """Reads a regular file. A pipe does not make it wait, and a link is not followed."""
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            raise ToolError(f"{name} is a folder. List it with glob.")
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE:
            raise ToolError(f"{name} is not a regular file of at most 256 MB.")
        data = os.read(descriptor, status.st_size + 1)
        while len(data) != status.st_size and (more := os.read(descriptor, 1 << 20)):
            data += more
        return data, status
    finally:
        os.close(descriptor)


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8192]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def read(workspace: Workspace, call: Read) -> Outcome:
    real = workspace.check(call.path, Access.READ)
    parent, _, name = real.rpartition("/")
    if (data := workspace.substitute(real)) is None:
        with workspace.open_folder(parent) as folder:
            data, _ = read_file(name, folder)
    if is_binary(data):
        raise ToolError(f"{call.path} is not UTF-8 text. It has {len(data):,} bytes.")
    first = max(call.offset, 1)
    total = data.count(b"\n") + (not data.endswith(b"\n") and bool(data))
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
    return Outcome("\n".join(lines) or "[The file is empty.]", seen={real: _digest(data)})


class _Slot:
    """A file's place in a folder that no other actor's `write` or `edit` is in meanwhile."""

    def __init__(self, folder: int, name: str) -> None:
        self._folder, self._name = folder, name
        self.data: bytes | None = None
        self._status: os.stat_result | None = None
        with suppress(FileNotFoundError):
            self.data, self._status = read_file(name, folder)

    def store(self, data: bytes, *, commands_run: bool) -> None:
        """A command that has the file open or mounted would lose its writes to a new one."""
        if self._status and not os.access(self._name, os.W_OK, dir_fd=self._folder):
            raise ToolError(f"{self._name} is write-protected.")
        if commands_run and self._status and self._status.st_nlink == 1:
            self._overwrite(data)
        else:
            self._replace(data)

    def _overwrite(self, data: bytes) -> None:
        flags = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(self._name, flags, dir_fd=self._folder), "wb") as file:
            file.write(data)
            file.truncate()
            os.fsync(file)

    def _replace(self, data: bytes) -> None:
        """All or nothing, so a crash or a full disk leaves the old content."""
        draft, folder = f".agentd-{secrets.token_hex(6)}", self._folder
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            with open(os.open(draft, flags, 0o666, dir_fd=folder), "wb") as file:
                if self._status:
                    with suppress(PermissionError):
                        os.fchown(file.fileno(), self._status.st_uid, self._status.st_gid)
                    os.fchmod(file.fileno(), stat.S_IMODE(self._status.st_mode))
                file.write(data)
                file.flush()
                os.fsync(file)
            os.replace(draft, self._name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


@contextmanager
def _slot(workspace: Workspace, real: str, *, create: bool) -> Iterator[_Slot]:
    parent, _, name = real.rpartition("/")
    with workspace.open_folder(parent, create=create) as folder:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield _Slot(folder, name)


def write(
    workspace: Workspace, call: Write, seen: dict[str, str], *, commands_run: bool
) -> Outcome:
    if call.path.endswith("/"):
        raise ToolError(f"{call.path} would be a folder. Writing a file in it makes it.")
    real, data = workspace.check(call.path, Access.WRITE), call.content.encode()
    with _slot(workspace, real, create=True) as slot:
        if slot.data is not None and real in seen and seen[real] != _digest(slot.data):
            raise ToolError(f"{call.path} has changed since you read it. Read it again first.")
        slot.store(data, commands_run=commands_run)
    said = f"Wrote {len(data):,} bytes to {call.path}."
    if slot.data and real not in seen:
        said += f" This replaced a file of {len(slot.data):,} bytes that you had not read."
    return Outcome(said, seen={real: _digest(data)})


def edit(workspace: Workspace, call: Edit, seen: dict[str, str], *, commands_run: bool) -> Outcome:
    real = workspace.check(call.path, Access.WRITE)
    if not call.old:
        raise ToolError("`old` is empty. Give the text to replace, or use write.")
    with _slot(workspace, real, create=False) as slot:
        if (before := slot.data) is None:
            raise FileNotFoundError(2, "No such file or directory")
        start, stop = _only_match(before, call.old)
        line_end = before.find(b"\n", start)
        line_end = before.rfind(b"\n") if line_end < 0 else line_end
        crlf = line_end > 0 and before[line_end - 1] == ord("\r")
        new = re.sub(rb"\r?\n", b"\r\n", call.new.encode()) if crlf else call.new.encode()
        after = before[:start] + new + before[stop:]
        slot.store(after, commands_run=commands_run)
    # If somebody else has changed the file too, this actor has still not seen all of it.
    current = seen.get(real) in (None, _digest(before))
    return Outcome(
        f"Edited {call.path} at line {_line_at(before, start)}.",
        seen={real: _digest(after)} if current else {},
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
