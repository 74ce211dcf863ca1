"""An embedded run's folder under the user's state folder, and its private Redis."""

import asyncio
import fcntl
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec

from agentd import environment
from agentd.actors.events import FORMAT
from agentd.changes import saved_work
from agentd.changes.locks import try_lock
from agentd.errors import AgentdError
from agentd.programs import find_program
from agentd_cli.output import tell

# The server has its own session, so that Ctrl-C does not reach it. It is stopped by the end of a
# pipe that only this process holds, and so also when this process is killed.
_TETHER = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -{} 0) & exec "$@" 3<&-'
NO_SERVER = (
    "redis-server is not installed, so this run is kept in memory and saved only when it stops."
    " It may not survive a kill. Install redis-server or valkey-server to make runs durable."
)


class Origin(msgspec.Struct, frozen=True):
    """How the run was started, so that it goes on alike from any folder."""

    root: str
    home: str
    unsandboxed: bool
    format: int


def server_program(workspace: str) -> str | None:
    return find_program("redis-server", workspace) or find_program("valkey-server", workspace)


def _saved_work_home() -> Path:
    return environment.saved_work_folder(environment.home(), embedded=True)


class RunFolder:
    def __init__(self, run_id: str) -> None:
        self.run_id, self.path = run_id, environment.state_folder() / "runs" / run_id
        self._socket = environment.socket_folder() / f"{run_id}.sock"
        self.url = f"unix://{self._socket}"
        self._server: subprocess.Popen[bytes] | None = None

    @classmethod
    def all_ids(cls) -> list[str]:
        folder = environment.state_folder() / "runs"
        return [path.name for path in folder.iterdir()] if folder.is_dir() else []

    @classmethod
    def sweep(cls, retention: float) -> None:
        expired = []
        for folder in map(cls, cls.all_ids()):
            with suppress(OSError):
                if (folder.path / "finished").stat().st_mtime < time.time() - retention:
                    shutil.rmtree(folder.path)
                    expired.append(folder.run_id)
        with suppress(OSError, AgentdError):
            saved_work.forget(_saved_work_home(), expired)

    def save_after_a_crash(self) -> list[str] | None:
        """Saves what a process that died has changed. Gives the changed files, if it could."""
        saved = saved_work.SavedWork(_saved_work_home(), self.run_id)
        with suppress(OSError, AgentdError):  # `diff` tries again, and says what is wrong
            if (journal := saved.journal()) and journal.open_period is not None:
                return saved.stop_after_a_crash()
        return None

    def create(self, origin: Origin) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700)
        (self.path / "run.json").write_bytes(msgspec.json.encode(origin))

    def exists(self) -> bool:
        return (self.path / "run.json").exists()

    def origin(self) -> Origin:
        if not self.exists():
            raise AgentdError(
                f"{self.run_id} is no longer in {self.path.parent}. Only its events are left."
            )
        stored = msgspec.json.decode((self.path / "run.json").read_bytes())
        if stored["format"] > FORMAT:
            raise AgentdError(
                f"{self.run_id} was stored by a newer agentd. Upgrade agentd to open it."
            )
        return msgspec.convert(stored, Origin)

    def mark_finished(self) -> None:
        """Its retention starts here."""
        with suppress(FileExistsError):
            (self.path / "finished").touch(exist_ok=False)

    def is_unfinished(self) -> bool:
        return not (self.path / "finished").exists() and self.exists()

    def is_alive(self) -> bool:
        with suppress(FileNotFoundError), (self.path / "run.lock").open("rb") as lock:
            return not try_lock(lock, fcntl.LOCK_SH)
        return False

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Makes this process the one that works on the run."""
        with (self.path / "run.lock").open("ab") as lock:
            deadline = time.monotonic() + 1  # a look by `is_alive` holds it for an instant
            while not try_lock(lock, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise AgentdError(
                        f"{self.run_id} is running already. `agentd watch {self.run_id}` shows it."
                    )
                time.sleep(0.01)
            yield

    def answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self._socket)) == 0

    @asynccontextmanager
    async def server(self, *, or_join: bool = False) -> AsyncIterator[bool]:
        """Starts its Redis, which holds a lock: two on one folder would spend the budget twice.

        With `or_join` it makes do with that of the live run, and gives False.
        """
        with (self.path / "server.lock").open("ab") as lock:
            while not try_lock(lock, fcntl.LOCK_EX):
                if or_join and self.is_alive() and self.answers():
                    yield False
                    return
                await asyncio.sleep(0.01)
            self._server = self._start(lock)
            try:
                with self._server:
                    yield True
            finally:
                self._socket.unlink(missing_ok=True)

    async def until_ready(self) -> None:
        while not self.answers():
            self._require_running()
            await asyncio.sleep(0.002)

    async def until_lost(self) -> None:
        while True:
            self._require_running()
            await asyncio.sleep(0.2)

    def _require_running(self) -> None:
        if self._server and self._server.poll() is not None:
            log = (self.path / "server.log").read_text(errors="replace").strip().splitlines()
            raise AgentdError(
                "\n".join(
                    [
                        f"The Redis of {self.run_id} has stopped. Is the disk of {self.path} full?",
                        *log[-2:],
                        f"What it had stored is kept. To go on: agentd resume {self.run_id}",
                    ]
                )
            )

    def _start(self, lock: IO[bytes]) -> subprocess.Popen[bytes]:
        sockets = self._socket.parent
        sockets.mkdir(mode=0o700, exist_ok=True)
        status = sockets.lstat()
        if (
            status.st_uid != os.getuid()
            or status.st_mode & 0o077
            or sockets.name != f"agentd-{os.getuid()}"
        ):
            raise AgentdError(f"{sockets} is not private to you. Remove it.")
        self._socket.unlink(missing_ok=True)
        signal, command = self._command()
        with (self.path / "server.log").open("wb") as log:
            return subprocess.Popen(
                ["/bin/sh", "-c", _TETHER.format(signal), "sh", *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self.path,
                env={k: v for k, v in os.environ.items() if not k.startswith("ANTHROPIC")},
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )

    def _command(self) -> tuple[str, list[str]]:
        """The signal that stops the server, and its command. Redis has nothing unsaved to lose."""
        saved, program = self.path / "keys.json", server_program(self.origin().root)
        if program and not saved.exists():
            listening = [
                "--port",
                "0",
                "--unixsocket",
                str(self._socket),
                "--unixsocketperm",
                "700",
            ]
            return "KILL", [
                program,
                *listening,
                "--appendonly",
                "yes",
                "--appendfsync",
                "always",
                "--save",
                "",
            ]
        if (self.path / "appendonlydir").exists():
            raise AgentdError(f"{self.run_id} was stored by redis-server. Install that to open it.")
        if not saved.exists():
            tell(NO_SERVER)
        return "TERM", [sys.executable, "-m", "agentd.store.standin", str(self._socket), str(saved)]
