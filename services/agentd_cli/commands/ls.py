"""The command `ls`."""

from msgspec import Struct

from agentd.actors.events import RunStopped
from agentd.actors.money import usd
from agentd.actors.outcome import Outcome
from agentd.backend import Backend, RunEnds, open_backend
from agentd.text import one_line
from agentd_cli.output import emit, emit_json, tell
from agentd_watcher.tree import load_tree, status_of

_ROW = "{:<13} {:<11} {:<16} {:>8} {:>6} {:>6}  {}"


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


async def ls(*, as_json: bool) -> int:
    async with open_backend(on_notice=tell) as backend:
        runs = [await _summarize(backend, ends) for ends in await backend.runs()]
    runs.sort(key=lambda run: run.started, reverse=True)
    if as_json:
        emit_json(runs)
        return 0
    lines = [_ROW.format("RUN", "STATUS", "STARTED (UTC)", "COST", "ACTORS", "CALLS", "NAME")]
    for run in runs:
        started = run.started[:16].replace("T", " ")
        figures = (usd(run.cost_usd), run.actors, run.model_calls)
        lines.append(_ROW.format(run.run_id, run.status, started, *figures, one_line(run.name)))
    emit("\n".join(lines))
    return 0


async def _summarize(backend: Backend, ends: RunEnds) -> RunSummary:
    """A run that has stopped says it all in its last event."""
    if isinstance(ends.last, RunStopped):
        outcome, status = Outcome.at(ends.last), status_of(ends.last)
    else:
        tree, _ = await load_tree(backend, ends.first.run_id)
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
