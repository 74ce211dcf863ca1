"""A run's events as a file. A line counts once it has its line end, so a torn one is no error."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from agentd.actors.events import FORMAT, Event, decode_events
from agentd.errors import AgentdError


class _Header(msgspec.Struct):
    """What can be read from a line of any format."""

    seq: int
    format: int = FORMAT


def events_file(home: Path, run_id: str) -> Path:
    return home / "events" / f"{run_id}.jsonl"


def _decode(data: bytes, file: object) -> list[Event]:
    data = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    try:
        if data and msgspec.json.decode(data.partition(b"\n")[0], type=_Header).format > FORMAT:
            raise AgentdError(f"{file} was written by a newer agentd. Upgrade agentd to read it.")
        return decode_events(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise AgentdError(f"{file} is damaged: {error}. Move it away.") from None


def _last_line(file: BinaryIO) -> tuple[bytes, int]:
    """The last whole line, and the position after it."""
    size, span = file.seek(0, os.SEEK_END), 2048
    while True:
        start = file.seek(max(size - span, 0))
        whole = (tail := file.read())[: tail.rfind(b"\n") + 1]
        before, found, line = whole.rstrip().rpartition(b"\n")
        if (found and before) or not start:
            return line, start + len(whole)
        span *= 8


def first_and_last(path: Path) -> list[Event]:
    with path.open("rb") as file:
        first, (last, end) = file.readline(), _last_line(file)
    return _decode(first + last, path) if end else []


class Tail:
    """Reads on from where it stopped, or from the start if the file has been written anew."""

    def __init__(self, path: Path) -> None:
        self._path, self._position, self._ending = path, 0, b""

    def read(self) -> list[Event]:
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            file.seek(self._position - len(self._ending))
            if file.read(len(self._ending)) != self._ending:
                self._position, self._ending = file.seek(0), b""
            data = file.read()
        whole = data[: data.rfind(b"\n") + 1]
        self._position += len(whole)
        self._ending = whole[whole.rfind(b"\n", 0, -1) + 1 :] or self._ending
        return _decode(whole, self._path)


class End(NamedTuple):
    """The last event of a file, which is thereby its own cursor."""

    seq: int = 0
    line: str | None = None


@contextmanager
def _locked(path: Path) -> Iterator[tuple[BinaryIO, End]]:
    """The file, with any torn line cut off."""
    with open(os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        line, size = _last_line(file)
        file.truncate(size)
        yield file, End(_decode(line, path)[0].seq, line.decode()) if line else End()


def end_of(path: Path) -> End:
    with _locked(path) as (_, end):
        return end


def append(path: Path, after: End, lines: list[str], *, replaces: bool, is_last: bool) -> bool:
    """Adds the lines, or with `replaces` begins the file anew with them.

    Gives False if the file no longer ends at `after`, since another process has written meanwhile.
    """
    with _locked(path) as (file, end):
        if end != after:
            return False
        if replaces:
            file.truncate(0)
        file.write("".join(f"{line}\n" for line in lines).encode())
        file.flush()
        if is_last:
            os.fsync(file)  # from now on Redis may forget the run
        return True
