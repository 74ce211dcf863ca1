"""fakeredis on a Unix socket, for machines with no redis-server: `python -m … SOCKET FILE`.

It keeps its keys in memory, loads them from FILE, and saves them there on SIGTERM.
"""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import hiredis
from fakeredis import FakeAsyncRedis, FakeServer
from redis import ResponseError
from redis.exceptions import NoScriptError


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


async def _relay(
    server: FakeServer, reader: asyncio.StreamReader, out: asyncio.StreamWriter
) -> None:
    line = await FakeAsyncRedis(server=server, protocol=2).connection_pool.get_connection()  # type: ignore[no-untyped-call]

    async def pass_replies() -> None:
        while True:
            try:
                out.write(_encode(await line.read_response(timeout=float("inf"))))
            except ResponseError as error:
                out.write(_encode(error))

    replies, commands = asyncio.create_task(pass_replies()), hiredis.Reader()
    with suppress(ConnectionError):
        while data := await reader.read(1 << 20):
            commands.feed(data)
            while command := commands.gets():
                await line.send_command(*command)
    replies.cancel()
    await line.disconnect()
    out.close()


async def _commands_that_rebuild(redis: Any) -> list[list[Any]]:
    commands: list[list[Any]] = []
    for key in await redis.keys():
        if await redis.pttl(key) >= 0:
            continue  # receipts and back-offs mean nothing after a restart
        match await redis.type(key):
            case "string":
                commands.append(["SET", key, await redis.get(key)])
            case "list":
                commands.append(["RPUSH", key, *await redis.lrange(key, 0, -1)])
            case "set":
                commands.append(["SADD", key, *await redis.smembers(key)])
            case "hash":
                commands.append(["HSET", key, *_flat(await redis.hgetall(key))])
            case "zset":
                scored = await redis.zrange(key, 0, -1, withscores=True)
                commands += [["ZADD", key, score, member] for member, score in scored]
            case "stream":
                entries = await redis.xrange(key)
                commands += [["XADD", key, id, *_flat(fields)] for id, fields in entries]
                for group in await redis.xinfo_groups(key):
                    commands.append(["XGROUP", "CREATE", key, group["name"], 0, "MKSTREAM"])
                    for held in await redis.xpending_range(key, group["name"], "-", "+", 10**6):
                        reader = ["GROUP", group["name"], held["consumer"]]
                        commands.append(["XREADGROUP", *reader, "COUNT", 1, "STREAMS", key, ">"])
    return commands


def _flat(fields: dict[str, str]) -> list[str]:
    return [part for pair in fields.items() for part in pair]


async def _serve(socket: str, saved: Path) -> None:
    server, stopping = FakeServer(), asyncio.Event()
    redis: Any = FakeAsyncRedis(server=server, protocol=2, decode_responses=True)
    for command in json.loads(saved.read_bytes()) if saved.exists() else []:
        await redis.execute_command(*command)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    await asyncio.start_unix_server(lambda r, w: _relay(server, r, w), socket)
    await stopping.wait()
    draft = saved.with_suffix(".new")
    with draft.open("w") as file:
        json.dump(await _commands_that_rebuild(redis), file)
        file.flush()
        os.fsync(file)
    draft.replace(saved)
    os._exit(0)  # without waiting for the connections that are still open


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1], Path(sys.argv[2])))
