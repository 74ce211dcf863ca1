"""Where the live actors stand: those of one run, and in counts for `/metrics`, those of all."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from agentd.store import queries
from agentd.store.connection import Connection
from agentd.store.program import lua_query

_WITHOUT_A_WAIT = {"ready": "worker", "running": "nothing"}


class LiveActor(NamedTuple):
    id: str
    state: str
    waiting_for: str  # empty unless it sleeps or is blocked


@dataclass
class Census:
    runs: Counter[str] = field(default_factory=Counter)  # the unfinished ones, by status
    actors: Counter[str] = field(default_factory=Counter)  # the live ones, by what they wait for
    backlog: int = 0  # actors of running runs that wait for a worker


async def live_actors(redis: Connection, run_ids: list[str]) -> list[list[LiveActor]]:
    """For each of the runs."""
    script = lua_query("list_live_actors")
    found = await queries.read_each(redis, run_ids, lambda p, run: p.eval(script, 0, run))
    return [[LiveActor(*row) for row in rows] for rows in found]


async def take_census(redis: Connection) -> Census:
    run_ids = await queries.read(redis, "ZDIFF", 2, "agentd:runs", "agentd:mirrored")
    rows = await queries.read_each(
        redis, run_ids, lambda p, run: p.hmget(f"agentd:run:{run}", ["status", "halted"])
    )
    census = Census()
    for (status, halted), actors in zip(rows, await live_actors(redis, run_ids), strict=True):
        if status not in ("running", "paused"):
            continue
        waits = Counter(
            filter(None, (a.waiting_for or _WITHOUT_A_WAIT.get(a.state) for a in actors))
        )
        census.runs[status] += 1
        census.actors += waits
        if status == "running" and not halted:
            census.backlog += waits["worker"]
    return census
