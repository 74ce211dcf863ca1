"""A run in one row, for `ls` and for the page."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from agentd.actors.events import RunStopped
from agentd.actors.outcome import Outcome
from agentd.backend import RunEnds
from agentd_watcher.tree import Tree, status_of

STATUSES = ("running", "paused", "interrupted", "completed", "failed", "cancelled")


class RunSummary(Struct, frozen=True):
    run_id: str
    name: str
    status: str
    started: str
    root_id: str
    cost_usd: float
    unconfirmed_usd: float
    actors: int
    model_calls: int


def newest_first(runs: list[RunEnds]) -> list[RunEnds]:
    return sorted(runs, key=lambda ends: ends.first.timestamp, reverse=True)


async def summarize(ends: RunEnds, tree_of: Callable[[str], Awaitable[Tree]]) -> RunSummary:
    """A run that has stopped says it all in its last event, so only the others need their tree."""
    if isinstance(ends.last, RunStopped):
        outcome, status = Outcome.at(ends.last), status_of(ends.last)
    else:
        tree = await tree_of(ends.first.run_id)
        outcome, status = tree.outcome(), tree.status
    return RunSummary(
        run_id=outcome.run_id,
        name=ends.first.name,
        status=status,
        started=ends.first.timestamp,
        root_id=outcome.root_id,
        cost_usd=outcome.cost_usd,
        unconfirmed_usd=outcome.unconfirmed_usd,
        actors=outcome.actors,
        model_calls=outcome.model_calls,
    )
