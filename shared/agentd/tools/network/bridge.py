"""The way from a sandbox, whose network is only a loopback, to the proxy in this process.

Before the command, a few lines of Python listen on a port inside and hand that socket out. So
nothing of ours goes on running beside the command, and no byte is copied twice.
"""

import asyncio
import os
import socket
import sys
from functools import cache
from pathlib import Path
from typing import Self

from agentd.actors.network import Endpoint
from agentd.tools.network.proxy import serve_connection
from agentd.tools.network.routes import Gate
from agentd.tools.sandbox.host_mounts import SYSTEM

_PORT = 31280
_MOST_CONNECTIONS = 256  # of one command; each takes two of the worker's descriptors
_HAND_OUT_A_LISTENER = f"""
import socket, sys
listener = socket.create_server(("127.0.0.1", {_PORT}), backlog=1024)
socket.send_fds(socket.socket(fileno=int(sys.argv[1])), [b"."], [listener.fileno()])
"""
_THEN_THE_COMMAND = '"$1" -I -S -c "$2" "$3" && shift 3 && exec "$@"'


class Bridge:
    """Serves one command, for as long as it is entered."""

    def __init__(self, gate: Gate) -> None:
        self.gate = gate

    async def __aenter__(self) -> Self:
        self._outside, self._inside = socket.socketpair()
        self._serving = asyncio.create_task(self._serve())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._serving.cancel()
        with self._outside, self._inside:
            await asyncio.wait([self._serving])

    @property
    def descriptor(self) -> int:
        """The command's process has to inherit it."""
        return self._inside.fileno()

    @property
    def launcher(self) -> list[str]:
        """What comes between the sandbox's command line and the program to run."""
        python = [os.path.realpath(sys.executable), _HAND_OUT_A_LISTENER, str(self.descriptor)]
        return ["/bin/sh", "-c", _THEN_THE_COMMAND, "sh", *python]

    @property
    def mounts(self) -> list[str]:
        return _python_installation()

    @property
    def variables(self) -> dict[str, str]:
        """The loopback stays the sandbox's own, apart from an address of it that is listed."""
        entries = self.gate.network if isinstance(self.gate.network, tuple) else ()
        listed = {Endpoint.parse(entry).host for entry in entries}
        direct = ["localhost", *(a for a in ("127.0.0.1", "::1", "0.0.0.0") if a not in listed)]
        proxy = f"http://127.0.0.1:{_PORT}"
        variables = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": ",".join(direct)}
        in_capitals = {name.upper(): value for name, value in variables.items()}
        return variables | in_capitals | {"NODE_USE_ENV_PROXY": "1"}

    async def _serve(self) -> None:
        loop, slots = asyncio.get_running_loop(), asyncio.Semaphore(_MOST_CONNECTIONS)

        async def serve_one(connection: socket.socket) -> None:
            try:
                await serve_connection(self.gate, *await asyncio.open_connection(sock=connection))
            finally:
                slots.release()

        with await self._receive_listener() as listener:
            async with asyncio.TaskGroup() as connections:
                while await slots.acquire():
                    connection, _ = await loop.sock_accept(listener)
                    connections.create_task(serve_one(connection))

    async def _receive_listener(self) -> socket.socket:
        loop, has_come = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._outside, has_come.set)
        try:
            await has_come.wait()
        finally:
            loop.remove_reader(self._outside)
        _, [descriptor], _, _ = socket.recv_fds(self._outside, 1, 1)
        listener = socket.socket(fileno=descriptor)
        listener.setblocking(False)
        return listener


@cache
def _python_installation() -> list[str]:
    """The parts of this interpreter that a sandbox does not have already."""
    libraries = (Path(sys.base_prefix, name) for name in ("lib", sys.platlibdir))
    parts = {path.resolve() for path in (Path(sys.executable), *libraries)}
    return [str(part) for part in parts if not any(map(part.is_relative_to, SYSTEM))]
