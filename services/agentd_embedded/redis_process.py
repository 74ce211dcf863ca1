"""The private Redis of embedded runs: a child process on a Unix socket."""

import asyncio
import os
import re
import socket
import subprocess
import sys
from typing import IO

from agentd import environment
from agentd.backend import OnNotice
from agentd.errors import AgentdError
from agentd.executables import find_programs
from agentd.store.server import OLDEST_VERSION
from agentd_embedded.server_folder import ServerFolder

# The server has its own session, so that Ctrl-C does not reach it. It is stopped by the end of a
# pipe that only this process holds, and so also when this process is killed. It has nothing
# unsaved to lose.
_TETHER = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -KILL 0) & exec "$@" 3<&-'
_DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--save", "")
NO_SERVER = (
    "redis-server is not installed, or is too old, so a much slower stand-in keeps this run."
    " For speed, install Redis 7 or Valkey."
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
    """Any process may use the server. When the one that started it leaves, the next starts it."""

    def __init__(self, folder: ServerFolder, workspace: str, on_notice: OnNotice) -> None:
        self._folder, self._workspace, self._on_notice = folder, workspace, on_notice
        self._socket = environment.socket_folder() / f"{folder.name}.sock"
        self.url = f"unix://{self._socket}"
        self._process: subprocess.Popen[bytes] | None = None
        self._lock: IO[bytes] | None = None

    def answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self._socket)) == 0

    async def ensure_running(self) -> None:
        """Returns once a server listens. It raises if the one that this process started is dead."""
        while True:
            if not self._lock and (lock := self._folder.lock_server()):
                self._lock = lock
                self._process = self._start(lock)
            if self._process and self._process.poll() is not None:
                self._repair_or_raise()
            elif self.answers():
                return
            await asyncio.sleep(0.002)

    def stop(self) -> None:
        if self._process:
            self._process.communicate()  # which closes the pipe
            self._socket.unlink(missing_ok=True)
        if self._lock:
            self._lock.close()
        self._process = self._lock = None

    def _repair_or_raise(self) -> None:
        path = self._folder.path
        log = (path / "server.log").read_text(errors="replace").strip()
        could_not_load = "append only file" in log and "ready to accept" not in log.lower()
        if could_not_load and self._folder.cut_torn_end():
            self.stop()
        elif could_not_load:
            raise AgentdError(f"{path} is damaged. Restore it or delete it.\n{_last_lines(log)}")
        else:
            raise AgentdError(
                f"The private Redis has stopped. Is the disk of {path} full?\n{_last_lines(log)}"
            )

    def _start(self, lock: IO[bytes]) -> subprocess.Popen[bytes]:
        self._prepare_socket()
        command = self._command()
        with (self._folder.path / "server.log").open("wb") as log:
            return subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, "sh", *command],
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

    def _command(self) -> list[str]:
        path, address = self._folder.path, str(self._socket)
        fake_keys, program = path / "keys.json", server_program(self._workspace)
        if program and not fake_keys.exists():
            listening = ("--port", "0", "--unixsocket", address, "--unixsocketperm", "700")
            return [program, *listening, *_DURABLE]
        if (path / "appendonlydir").exists():
            raise AgentdError(f"{path} was stored by redis-server 7. Install that to open it.")
        if not fake_keys.exists():
            self._on_notice(NO_SERVER)
        return [sys.executable, "-m", "agentd_embedded.fake_redis", address, str(fake_keys)]


def _last_lines(log: str) -> str:
    return "\n".join(log.splitlines()[-2:])
