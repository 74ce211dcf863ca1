"""A client's dealings with Redis while it drives a program's run."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agentd.actors.blueprint import Blueprint
from agentd.actors.limits import MAX_ACTORS
from agentd.actors.records import Launched, Record, decode_record
from agentd.store import encoding
from agentd.store.connection import Connection

_LOOK_EVERY = 0.2  # seconds, while another client's hold runs out


class Standing(NamedTuple):
    records: list[Record]  # of the results that have come
    seq: int
    is_paused: bool


class ProgramSession:
    def __init__(self, redis: Connection, run_id: str) -> None:
        self.redis = redis
        self._fence = {"run": run_id, "holder": secrets.token_hex(8)}

    async def take_over(self) -> bool:
        """Waits for the hold of a client that has died to lapse. False if a live one renews it."""
        first_seen = None
        while held := await self.redis.post("take_over_program", **self._fence):
            first_seen = first_seen or held["held_until"]
            if held["held_until"] != first_seen:
                return False
            await asyncio.sleep(_LOOK_EVERY)
        return True

    async def drive(
        self, children: Mapping[str, Blueprint], launched: Launched, unwanted: Sequence[str] = ()
    ) -> Standing:
        """Renews the hold, launches the children, and reads the root's mail."""
        reply = await self.redis.post(
            "drive_program",
            children=[encoding.child(id, child) for id, child in children.items()],
            record=encoding.json_text(launched) if children else None,
            most_actors=MAX_ACTORS,
            unwanted=unwanted,
            **self._fence,
        )
        records = [decode_record(raw) for raw in reply.get("opened", ())]
        return Standing(records, reply["seq"], reply["is_paused"])

    async def leave(self, *, has_finished: bool) -> bool:
        """Gives whether the root has ended."""
        return bool(
            await self.redis.post("leave_program", has_finished=has_finished, **self._fence)
        )
