"""Counts of what the whole cluster has in hand, for `/metrics`."""

from collections import Counter
from dataclasses import dataclass, field

from redis.asyncio.client import Pipeline

from agentd.store import queries
from agentd.store.connection import Connection

_WITHOUT_A_WAIT = {"ready": "worker", "running": "nothing"}


@dataclass
class Census:
    runs: Counter[str] = field(default_factory=Counter)  # the unfinished ones, by status
    actors: Counter[str] = field(default_factory=Counter)  # the live ones, by what they wait for
    backlog: int = 0  # actors of running runs that wait for a worker


async def take_census(redis: Connection) -> Census:
    def ask(pipeline: Pipeline, run_id: str) -> None:
        pipeline.hmget(f"agentd:run:{run_id}", ["status", "halted"])
        # SORT is the one command that reads a field of every row that a list names.
        fields = ("GET", "agentd:actor:*->state", "GET", "agentd:actor:*->waiting_for")
        pipeline.execute_command("SORT_RO", f"agentd:run:{run_id}:actors", "BY", "nosort", *fields)

    unfinished = await queries.read(redis, "ZDIFF", 2, "agentd:runs", "agentd:mirrored")
    found, census = await queries.read_each(redis, unfinished, ask), Census()
    for (status, halted), rows in zip(found[::2], found[1::2], strict=True):
        if status not in ("running", "paused"):
            continue
        pairs = zip(rows[::2], rows[1::2], strict=True)
        waits = Counter(filter(None, (wait or _WITHOUT_A_WAIT.get(state) for state, wait in pairs)))
        census.runs[status] += 1
        census.actors += waits
        if status == "running" and not halted:
            census.backlog += waits["worker"]
    return census
