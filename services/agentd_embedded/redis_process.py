"""The private Redis of an embedded run: a child process on a Unix socket."""

import asyncio
import os
import re
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO

from agentd import environment
from agentd.backend import OnNotice
from agentd.changes.locks import try_lock
from agentd.errors import AgentdError
from agentd.programs import find_programs
from agentd.store.server import OLDEST_VERSION
from agentd_embedded.run_folder import RunFolder

# The server has its own session, so that Ctrl-C does not reach it. It is stopped by the end of a
# pipe that only this process holds, and so also when this process is killed.
_TETHER = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -{signal} 0) & exec "$@" 3<&-'
_DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--save", "")
NO_SERVER = (
    "redis-server is not installed, or is too old, so this run is kept in memory and saved only"
    " when it stops. It may not survive a kill. Install Redis 7 or Valkey to make runs durable."
)


def server_program(workspace: str) -> str | None:
    """The first on PATH that is new enough."""
    names = ("redis-server", "valkey-server")
    programs = (program for name in names for program in find_programs(name, workspace))
    return next((p for p in programs if int(version_of(p).split(".")[0]) >= OLDEST_VERSION), None)


def version_of(program: str) -> str:
    said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    return found[1] if (found := re.search(r"v=(\d[\d.]*)", said)) else "0"


class RedisProcess:
    def __init__(self, folder: RunFolder, on_notice: OnNotice) -> None:
        self._folder, self._on_notice = folder, on_notice
        self._socket = environment.socket_folder() / f"{folder.run_id}.sock"
        self.url = f"unix://{self._socket}"
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def is_ours(self) -> bool:
        return self._process is not None

    def answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self._socket)) == 0

    @asynccontextmanager
    async def running(self, *, may_join: bool) -> AsyncIterator[None]:
        """Starts it, under a lock: two servers on one folder would spend the budget twice.

        With `may_join`, that of the process which works on the run will do.
        """
        with (self._folder.path / "server.lock").open("ab") as lock:
            while not try_lock(lock):
                if may_join and self._folder.is_worked_on() and self.answers():
                    yield
                    return
                await asyncio.sleep(0.01)
            self._process = self._start(lock)
            try:
                with self._process:
                    while not self.answers():
                        self.require_running()
                        await asyncio.sleep(0.002)
                    yield
            finally:
                self._socket.unlink(missing_ok=True)

    def require_running(self) -> None:
        if self._process and self._process.poll() is not None:
            run_id, path = self._folder.run_id, self._folder.path
            log = (path / "server.log").read_text(errors="replace").strip().splitlines()
            lines = [
                f"The Redis of {run_id} has stopped. Is the disk of {path} full?",
                *log[-2:],
                f"What it had stored is kept. To go on: agentd resume {run_id}",
            ]
            raise AgentdError("\n".join(lines))

    def _start(self, lock: IO[bytes]) -> subprocess.Popen[bytes]:
        self._prepare_socket()
        signal, command = self._command()
        with (self._folder.path / "server.log").open("wb") as log:
            return subprocess.Popen(
                ["/bin/sh", "-c", _TETHER.format(signal=signal), "sh", *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self._folder.path,
                env={k: v for k, v in os.environ.items() if not k.startswith("ANTHROPIC")},
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )

    def _prepare_socket(self) -> None:
        folder = self._socket.parent
        folder.mkdir(mode=0o700, exist_ok=True)
        status, was_a_link = folder.lstat(), folder.name != f"agentd-{os.getuid()}"
        if status.st_uid != os.getuid() or status.st_mode & 0o077 or was_a_link:
            raise AgentdError(f"{folder} is not private to you. Remove it.")
        self._socket.unlink(missing_ok=True)

    def _command(self) -> tuple[str, list[str]]:
        """The signal that stops the server, and its command. Redis has nothing unsaved to lose."""
        folder, address = self._folder, str(self._socket)
        fake_keys, program = folder.path / "keys.json", server_program(folder.origin().root)
        if program and not fake_keys.exists():
            listening = ("--port", "0", "--unixsocket", address, "--unixsocketperm", "700")
            return "KILL", [program, *listening, *_DURABLE]
        if (folder.path / "appendonlydir").exists():
            raise AgentdError(
                f"{folder.run_id} was stored by redis-server. Install that to open it."
            )
        if not fake_keys.exists():
            self._on_notice(NO_SERVER)
        return "TERM", [sys.executable, "-m", "agentd_embedded.fake_redis", address, str(fake_keys)]
