"""The file in which fakeredis's keys outlast it.

Each line is a JSON array of commands. The first builds all the keys as they once were, and each
further one has what some scripts have changed since.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fakeredis import FakeRedis, FakeServer

Command = list[Any]
_UNSAVED = "unsaved"  # the list that record_writes.lua adds to
_NEVER_EXPIRES = -1
_SMALLEST_TO_REWRITE = 1 << 20  # bytes


class Storage:
    """Its methods block, so that no script runs in between."""

    def __init__(self, server: FakeServer, path: Path) -> None:
        self._redis: Any = FakeRedis(server=server, protocol=2, decode_responses=True)
        self._path = path
        self._rewrite_at = 0  # bytes

    def load(self) -> None:
        first, *later = self._path.read_bytes().split(b"\n") if self._path.exists() else [b"[]"]
        # What follows the last line end was cut short, and so has never been acknowledged.
        for line in [first, *later[:-1]]:
            for command in json.loads(line):
                self._redis.execute_command(*command)
        self._rewrite()

    def save_changes(self) -> None:
        """Returns once all that scripts have done so far is on the disk."""
        if changes := self._redis.lrange(_UNSAVED, 0, -1):
            self._redis.delete(_UNSAVED)
            if _append(self._path, f"[{','.join(changes)}]") > self._rewrite_at:
                self._rewrite()

    def _rewrite(self) -> None:
        """Leaves one line, so that loading takes no longer than the keys call for."""
        keys: list[str] = self._redis.keys()
        commands = [command for key in keys for command in self._rebuilding(key)]
        draft = self._path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        size = _append(draft, json.dumps(commands))
        draft.replace(self._path)
        _sync_folder(self._path.parent)
        self._rewrite_at = max(2 * size, _SMALLEST_TO_REWRITE)

    def _rebuilding(self, key: str) -> list[Command]:
        commands, milliseconds = list(self._rebuilding_value(key)), self._redis.pttl(key)
        if milliseconds == _NEVER_EXPIRES:
            return commands
        return [*commands, ["PEXPIRE", key, milliseconds]] if milliseconds > 0 else []

    def _rebuilding_value(self, key: str) -> Iterator[Command]:
        redis = self._redis
        match redis.type(key):
            case "string":
                yield ["SET", key, redis.get(key)]
            case "list":
                yield ["RPUSH", key, *redis.lrange(key, 0, -1)]
            case "set":
                yield ["SADD", key, *redis.smembers(key)]
            case "hash":
                yield ["HSET", key, *_flat(redis.hgetall(key))]
            case "zset":
                scored = redis.zrange(key, 0, -1, withscores=True)
                yield from (["ZADD", key, score, member] for member, score in scored)
            case "stream":
                yield from self._rebuilding_stream(key)

    def _rebuilding_stream(self, key: str) -> Iterator[Command]:
        """An entry is deleted when it is acknowledged, so those that are pending come first."""
        yield from (["XADD", key, id, *_flat(fields)] for id, fields in self._redis.xrange(key))
        for group in self._redis.xinfo_groups(key):
            yield ["XGROUP", "CREATE", key, group["name"], 0, "MKSTREAM"]
            for held in self._redis.xpending_range(key, group["name"], "-", "+", 10**6):
                reader = ["GROUP", group["name"], held["consumer"]]
                yield ["XREADGROUP", *reader, "COUNT", 1, "STREAMS", key, ">"]


def _flat(fields: dict[str, str]) -> list[str]:
    return [part for pair in fields.items() for part in pair]


def _append(path: Path, line: str) -> int:
    """Gives the file's new size."""
    with path.open("ab") as file:
        file.write(f"{line}\n".encode())
        file.flush()
        os.fsync(file)
        return file.tell()


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)
