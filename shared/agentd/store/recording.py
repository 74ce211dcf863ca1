"""The replies of an earlier run, as a run that reuses them keeps them. lib/reuse.lua has the form.

They are copied, since the earlier run may lie in another Redis, or be deleted meanwhile.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec
from msgspec import Raw, Struct

from agentd.actors.records import Record, decode_record
from agentd.actors.told import Digests
from agentd.store import queries
from agentd.store.connection import Connection
from agentd.store.encoding import json_text

_PART_SIZE = 2**20  # characters in one transition, so that Redis is never busy for long


class RecordedReply(Struct, frozen=True):
    told: Digests  # what came before it
    record: Raw
    cost: int | None  # in nano-dollars, if it counts as a call


class Recording:
    def __init__(self, run_id: str, root_id: str) -> None:
        self.fields = {"run": run_id, "root": root_id}
        self._siblings = Counter[str]()

    def add_child(self, parent_id: str, child_id: str, asked: Iterable[str]) -> None:
        """`asked` is as in `Reuse.match`. Those that were asked the same are matched in order."""
        place = f"{parent_id} {hashlib.sha1(chr(0).join(asked).encode()).hexdigest()}"
        self._siblings[place] += 1
        self.fields[f"child {place} {self._siblings[place]}"] = child_id

    def add_replies(self, actor_id: str, replies: Iterable[RecordedReply]) -> None:
        for number, reply in enumerate(replies):
            self.fields[f"reply {actor_id} {number}"] = json_text(reply)

    def add_reason_for_none(self, actor_id: str, reason: str) -> None:
        self.fields[f"none {actor_id}"] = reason


async def store(redis: Connection, run_id: str, fields: Mapping[str, str]) -> None:
    """For a run that is about to be submitted."""
    part: dict[str, str] = {}
    size = 0
    for number, (name, text) in enumerate(fields.items(), 1):
        part[name], size = text, size + len(name) + len(text)
        if size > _PART_SIZE or number == len(fields):
            await redis.post("store_recording", run=run_id, fields=part)
            part, size = {}, 0


async def histories(redis: Connection, actor_ids: list[str]) -> list[list[Record]]:
    stored = await queries.read_each(
        redis, actor_ids, lambda p, actor: p.lrange(f"agentd:actor:{actor}:history", 0, -1)
    )
    return [[decode_record(raw) for raw in history] for history in stored]


async def counterparts(redis: Connection, run_id: str, endings: set[str]) -> dict[str, str]:
    """For the ids that end so, in either run: the id of the same actor in the other."""
    if not endings:
        return {}
    names = (f"id {ending}" for ending in endings)
    pairs = await queries.read(redis, "HMGET", f"agentd:run:{run_id}:recording", *names)
    return dict(pair.split() for pair in pairs if pair)


def decode_reply(text: str) -> RecordedReply:
    return msgspec.json.decode(text, type=RecordedReply)
