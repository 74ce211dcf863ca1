"""All that a tab shows at one moment: the list of runs, or one run."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter

from agentd.actors.events import RunCompleted
from agentd.actors.money import usd
from agentd.backend import RunEnds
from agentd.errors import AgentdError
from agentd.text import as_text, one_line, printable, shorten
from agentd_cli.page.board import Board
from agentd_cli.page.inbox import inbox
from agentd_cli.page.rows import FILTERS, Json, item_rows, steps_of, tree_rows
from agentd_cli.page.timeline import Timeline, seconds
from agentd_cli.page.view import View
from agentd_watcher.node import Node
from agentd_watcher.summary import RunSummary, newest_first, summarize
from agentd_watcher.tree import Tree
from agentd_watcher.views.lines import activity, busy_for, duration, elapsed, without_colours

_LONGEST_RESULT = 200_000  # characters
_RUN_COLUMNS = {"name": "name", "status": "status", "actors": "actors", "calls": "model_calls"}
_RUN_COLUMNS |= {"cost": "cost_usd", "started": "started"}


async def runs_frame(board: Board, view: View) -> Json:
    all_ends = {ends.first.run_id: ends for ends in newest_first(await board.backend.runs())}
    runs, trees = [], []
    for run_id, ends in all_ends.items():
        with suppress(AgentdError):  # one damaged run does not hide the others
            runs.append(await summarize(ends, board.tree))
            if not isinstance(ends.last, RunCompleted):
                trees.append(await board.tree(run_id))
    in_need = {tree.run_id for tree in trees if tree.stuck or tree.status != "running"}
    filters: dict[str, Callable[[RunSummary], bool]] = {
        "all": lambda run: True,
        "running": lambda run: run.status == "running",
        "needs_you": lambda run: run.run_id in in_need,
        "failed": lambda run: run.status == "failed",
    }
    search = view.search.strip().casefold()
    listed = [
        r for r in runs if filters[view.show](r) and search in f"{r.name} {r.run_id}".casefold()
    ]
    if field := _RUN_COLUMNS.get(view.sort_column):
        listed.sort(key=attrgetter(field), reverse=view.is_descending)
    return {
        "inbox": inbox(trees),
        "counts": {name: sum(map(passes, runs)) for name, passes in filters.items()},
        "spent": usd(sum(run.cost_usd for run in runs)),
        "total": len(listed),
        "first": view.first,
        "rows": [_run_row(run, all_ends[run.run_id]) for run in listed[view.window]],
    }


def _run_row(run: RunSummary, ends: RunEnds) -> Json:
    return {
        "id": run.run_id,
        "name": one_line(run.name),
        "state": run.status,
        "started": run.started,
        "time": duration(seconds(ends.last.timestamp) - seconds(run.started)),
        "actors": run.actors,
        "calls": run.model_calls,
        "cost": usd(run.cost_usd),
    }


async def run_frame(board: Board, view: View) -> Json:
    tree = await board.tree(view.run)
    if not (root := tree.root):
        raise AgentdError(f"There is no run {view.run} here.")
    timeline, steps = Timeline(tree, root), steps_of(tree)
    step = next((step for step in steps if step.id == view.step), steps[0] if steps else None)
    total, counted = 0, list(tree.nodes.values())
    rows: list[Json] = []
    if view.tab == "items" and step:
        (total, rows), counted = item_rows(tree, step, view, timeline), step.items
    elif view.tab == "tree":
        total, rows = tree_rows(tree, root, view, timeline)
    actor = tree.nodes.get(view.actor)
    return {
        "seq": tree.seq,
        "run": _about_run(tree, root, sum(step.still_to_start for step in steps)),
        "inbox": inbox([] if isinstance(tree.stop, RunCompleted) else [tree]),
        "counts": {name: sum(map(passes, counted)) for name, passes in FILTERS.items()},
        "steps": [(each.id, one_line(each.name), len(each.items)) for each in steps[:200]],
        "step": step and step.id,
        "marks": timeline.marks(),
        "total": total,
        "first": view.first,
        "rows": rows,
        "results": _results(tree) if view.tab == "result" else [],
        "actor": actor and _about_actor(tree, actor, timeline),
    }


def _about_run(tree: Tree, root: Node, still_to_start: int) -> Json:
    used, limit = root.cost + root.unconfirmed, root.limit or 0
    return {
        "id": tree.run_id,
        "name": one_line(root.name),
        "state": tree.status,
        "is_finished": isinstance(tree.stop, RunCompleted),
        "reason": one_line(tree.stop.reason or "") if isinstance(tree.stop, RunCompleted) else "",
        "actors": root.size + still_to_start,
        "ended": root.size - root.live,
        "states": Counter(node.state for node in tree.nodes.values())
        + Counter(queued=still_to_start),
        "cost": usd(root.cost),
        "unconfirmed": usd(root.unconfirmed) if root.unconfirmed else "",
        "limit": usd(limit),
        "share_used": min(used / limit, 1) if limit else 1,
        "calls": tree.calls,
        "cache_saved": usd(tree.cache_saved) if tree.cache_saved > 0 else "",
        "is_scripted": tree.scripted,
        "started": root.began,
        "time": elapsed(tree, root),
        "stopped_at": tree.stop and tree.stop.seq,
    }


def _about_actor(tree: Tree, node: Node, timeline: Timeline) -> Json:
    is_busy = tree.is_busy(node)
    return {
        "id": node.id,
        "seq": node.seq,
        "name": one_line(node.name),
        "item": one_line(node.item),
        "parent": node.parent and node.parent.id,
        "state": node.state,
        "has_ended": bool(node.ended),
        "doing": activity(node),
        "busy_for": busy_for(node) if is_busy else "",
        "writing": printable(without_colours(tree.tails.of(node))) if is_busy else "",
        "own_cost": usd(node.own_cost),
        "cost": usd(node.cost) if node.children else "",
        "calls": node.calls,
        "time": duration(timeline.seconds_lived(node)),
    }


def _results(tree: Tree) -> list[tuple[str, str]]:
    if not isinstance(stop := tree.stop, RunCompleted):
        return []
    results = [("Result", stop.result)]
    results += [(f"Handed off by {handoff.actor_id}", handoff.result) for handoff in stop.handoffs]
    return [
        (title, printable(shorten(as_text(value), _LONGEST_RESULT))) for title, value in results
    ]
