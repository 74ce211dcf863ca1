"""Serves fakeredis on a Unix socket: `python -m agentd_embedded.fake_redis SOCKET FILE`.

agentd changes keys only through scripts. What they change is synced to FILE before any reply.
"""

import asyncio
import hashlib
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import hiredis
from fakeredis import FakeAsyncRedis, FakeServer
from redis import ResponseError
from redis.exceptions import NoScriptError

from agentd_embedded.fake_redis.storage import Storage

_RECORD_WRITES = Path(__file__).with_name("record_writes.lua").read_bytes()


def _encode(reply: Any) -> bytes:
    match reply:
        case None:
            return b"$-1\r\n"
        case NoScriptError():
            return b"-NOSCRIPT No matching script\r\n"
        case Exception():
            return f"-ERR {' '.join(str(reply).split())}\r\n".encode()
        case int():
            return b":%d\r\n" % reply
        case list():
            return b"*%d\r\n%s" % (len(reply), b"".join(map(_encode, reply)))
    data = reply if isinstance(reply, bytes) else str(reply).encode()
    return b"$%d\r\n%s\r\n" % (len(data), data)


class _Relay:
    """Passes clients' commands to fakeredis, and its replies back."""

    def __init__(self, server: FakeServer, storage: Storage) -> None:
        self._server, self._storage = server, storage
        self._scripts: dict[bytes, bytes] = {}  # by their SHA-1

    async def serve(self, reader: asyncio.StreamReader, out: asyncio.StreamWriter) -> None:
        pool = FakeAsyncRedis(server=self._server, protocol=2).connection_pool
        line = await pool.get_connection()  # type: ignore[no-untyped-call]
        replies, commands = asyncio.create_task(self._pass_replies(line, out)), hiredis.Reader()
        with suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                commands.feed(data)
                while command := commands.gets():
                    await line.send_command(*self._recording_writes(command))
        replies.cancel()
        await line.disconnect()
        out.close()

    def _recording_writes(self, command: list[bytes]) -> list[bytes]:
        match command:
            case [b"EVAL", script, *arguments]:
                self._scripts[hashlib.sha1(script).hexdigest().encode()] = script
                return [b"EVAL", _RECORD_WRITES + script, *arguments]
            case [b"EVALSHA", sha, *arguments] if sha in self._scripts:
                return [b"EVAL", _RECORD_WRITES + self._scripts[sha], *arguments]
        return command

    async def _pass_replies(self, line: Any, out: asyncio.StreamWriter) -> None:
        while True:
            try:
                reply = await line.read_response(timeout=float("inf"))
            except ResponseError as error:
                reply = error
            try:
                self._storage.save_changes()
            except OSError as error:  # as Redis does, since it would acknowledge what is not saved
                sys.exit(f"The keys cannot be saved: {error}")
            out.write(_encode(reply))


async def _serve(socket: str, file: Path) -> None:
    server = FakeServer()
    storage = Storage(server, file)
    try:
        storage.load()
    except (ValueError, ResponseError) as error:
        sys.exit(f"The append only file {file.name} cannot be read: {error}")
    listening = await asyncio.start_unix_server(_Relay(server, storage).serve, socket)
    await listening.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1], Path(sys.argv[2])))
