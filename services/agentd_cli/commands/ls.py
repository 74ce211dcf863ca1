"""The command `ls`."""

from agentd.actors.money import usd
from agentd.backend import Backend, open_backend
from agentd.errors import AgentdError, suggest
from agentd.text import one_line
from agentd_cli.output import emit, emit_json, tell
from agentd_watcher.summary import STATUSES, RunSummary, newest_first, summarize
from agentd_watcher.tree import Tree, load_tree

_ROW = "{:<13} {:<11} {:<16} {:>8} {:>11} {:>6} {:>6}  {}"
_HEADINGS = ("RUN", "STATUS", "STARTED (UTC)", "COST", "UNCONFIRMED", "ACTORS", "CALLS", "NAME")


async def ls(statuses: list[str], limit: int | None, *, as_json: bool) -> int:
    wanted = _parse_statuses(statuses)
    async with open_backend(on_notice=tell) as backend:
        runs = await _newest_runs(backend, wanted, limit)
    if as_json:
        emit_json(runs)
    else:
        emit("\n".join([_ROW.format(*_HEADINGS), *map(_row, runs)]))
    return 0


def _parse_statuses(given: list[str]) -> set[str]:
    statuses = {word for words in given for word in words.lower().replace(",", " ").split()}
    for status in sorted(statuses.difference(STATUSES)):
        raise AgentdError(f'--status: unknown status "{status}". {suggest(status, STATUSES)}')
    return statuses or set(STATUSES)


async def _newest_runs(backend: Backend, statuses: set[str], limit: int | None) -> list[RunSummary]:
    async def tree_of(run_id: str) -> Tree:
        return (await load_tree(backend, run_id))[0]

    runs = []
    for ends in newest_first(await backend.runs()):
        if (run := await summarize(ends, tree_of)).status in statuses:
            runs.append(run)
        if len(runs) == limit:
            break
    return runs


def _row(run: RunSummary) -> str:
    started = run.started[:16].replace("T", " ")
    unconfirmed = usd(run.unconfirmed_usd) if run.unconfirmed_usd else "-"
    figures = (usd(run.cost_usd), unconfirmed, run.actors, run.model_calls)
    return _ROW.format(run.run_id, run.status, started, *figures, one_line(run.name))
