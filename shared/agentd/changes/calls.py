"""Marks for a run's calls that are changing files, on any machine. A crash leaves its mark."""

import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec

from agentd.changes.locks import try_lock
from agentd.protection.new_repositories import KnownRepositories

_PATIENCE = 10.0  # seconds for which a stop waits for a cancelled call to end


class Mark:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: IO[bytes] = path.open("xb", buffering=0)
        try_lock(self._file)

    def note(self, known: KnownRepositories) -> None:
        """Lets whoever finds this mark after a crash disarm what the command has made."""
        self._file.write(msgspec.json.encode(known))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()


class Calls:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def mark(self, *, is_command: bool) -> Mark:
        return Mark(self._folder / f"{'command' if is_command else 'file'}-{secrets.token_hex(8)}")

    def has_commands(self) -> bool:
        return any(self._folder.glob("command-*"))

    def are_under_way(self) -> bool:
        return any(is_live for _, is_live in self._marks())

    def wait_until_ended(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        while self.are_under_way() and time.monotonic() < deadline:
            time.sleep(0.01)

    def idle_since_ns(self) -> int | None:
        """When the last call ended, or None if one never did."""
        return None if any(self._folder.iterdir()) else self._folder.stat().st_ctime_ns

    def clear_crashed(self) -> Iterator[KnownRepositories]:
        """Removes the marks of calls that crashed, and gives what each command had noted."""
        for path in [path for path, is_live in self._marks() if not is_live]:
            if noted := path.read_bytes():
                yield msgspec.json.decode(noted, type=KnownRepositories)
            path.unlink()

    def _marks(self) -> Iterator[tuple[Path, bool]]:
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                with path.open("r+b") as file:
                    is_live = not try_lock(file)
                if is_live or path.exists():
                    yield path, is_live
