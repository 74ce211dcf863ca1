"""The folder of a private Redis: its files, and the lock that says who works on its runs."""

import fcntl
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

from agentd import environment
from agentd.actors.ids import new_id
from agentd.changes.locks import try_lock

_END_OF_A_BATCH = b"*1\r\n$4\r\nEXEC\r\n"


class ServerFolder:
    """A run of the command line has its own. The runs of one long-lived client share one."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name

    @classmethod
    def shared(cls, name: str) -> Self:
        return cls(environment.state_folder() / "servers" / name)

    @classmethod
    def create_shared(cls) -> Self:
        folder = cls.shared(new_id("server"))
        folder.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.path.mkdir(mode=0o700)
        return folder

    def claim(self) -> IO[bytes] | None:
        """Makes this process the one that works on its runs, until the file is closed."""
        return self._lock("run.lock")

    def lock_server(self) -> IO[bytes] | None:
        """Two servers on one folder would spend its budgets twice."""
        return self._lock("server.lock")

    def is_worked_on(self) -> bool:
        with suppress(OSError), (self.path / "run.lock").open("rb") as lock:
            return not try_lock(lock, fcntl.LOCK_SH)
        return False

    def cut_torn_end(self) -> bool:
        """Cuts off what follows the last whole batch in the append-only file, if anything does.

        A power cut can leave stray bytes there. Redis never acknowledged them, so nothing is lost.
        """
        files = self.path.glob("appendonlydir/*.incr.aof")
        newest = max(files, key=lambda file: int(file.name.split(".")[-3]), default=None)
        if newest is None:
            return False
        with newest.open("r+b") as file:
            whole, found, torn = file.read().rpartition(_END_OF_A_BATCH)
            if found and torn:
                file.truncate(len(whole) + len(found))
        return bool(found and torn)

    def _lock(self, name: str) -> IO[bytes] | None:
        lock = (self.path / name).open("ab")
        if try_lock(lock):
            return lock
        lock.close()
        return None
