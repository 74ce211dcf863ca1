"""The commands `ls` and `show`."""

from typing import Any

import msgspec

from agentd.actors.events import Event, outcome_of, stops_run
from agentd.actors.money import usd
from agentd.errors import AgentdError
from agentd.text import as_text, one_line
from agentd_cli.modes import Mode, current_mode, find, fold
from agentd_cli.output import emit, emit_json
from agentd_watcher.tree import Node, Tree, status_of
from agentd_watcher.views import transcript
from agentd_watcher.views.dashboard import draw
from agentd_watcher.views.lines import activity, changed_files, next_steps, totals
from agentd_watcher.views.styled_text import as_plain
from agentd_watcher.views.transcript import section


async def _tree(mode: Mode, run_id: str) -> tuple[Tree, list[Event]]:
    died = mode.has_died(run_id)
    events = await mode.reader(run_id)()
    tree = fold(run_id, events)
    tree.abandoned = died
    return tree, events


async def _summary(mode: Mode, first: Event, last: Event) -> dict[str, Any]:
    """A run that has stopped says it all in its last event."""
    if stops_run(last):
        outcome, status = outcome_of(last), status_of(last)
    else:
        tree, _ = await _tree(mode, first["run_id"])
        outcome, status = tree.outcome(), tree.status
    figures = ("root_id", "cost_usd", "unconfirmed_usd", "actors", "model_calls")
    about = {"run_id": first["run_id"], "name": first["name"], "status": status}
    return (
        about | {"started": first["timestamp"]} | {name: getattr(outcome, name) for name in figures}
    )


async def list_runs(*, as_json: bool) -> int:
    async with current_mode() as mode:
        runs = [await _summary(mode, ends[0], ends[-1]) for ends in await mode.runs()]
    runs.sort(key=lambda run: run["started"], reverse=True)
    if as_json:
        emit_json(runs)
        return 0
    row = "{:<13} {:<11} {:<16} {:>8} {:>6} {:>6}  {}".format
    lines = [row("RUN", "STATUS", "STARTED (UTC)", "COST", "ACTORS", "CALLS", "NAME")]
    for run in runs:
        started = run["started"][:16].replace("T", " ")
        figures = (usd(run["cost_usd"]), run["actors"], run["model_calls"])
        lines.append(row(run["run_id"], run["status"], started, *figures, one_line(run["name"])))
    emit("\n".join(lines))
    return 0


async def show(prefix: str, *, as_json: bool, as_mermaid: bool) -> int:
    async with current_mode() as mode:
        run_id, actor_id = await find(mode, prefix)
        tree, events = await _tree(mode, run_id)
        node = tree.nodes.get(actor_id) if actor_id else tree.root
        if not node:
            raise AgentdError(f"{run_id} has no events here yet. Try `agentd resume {run_id}`.")
        if as_mermaid:
            emit("\n".join(transcript.mermaid(e for e in events if tree.concerns(e, node))))
            return 0
        stored = await _stored(mode, run_id, node.id)
    if as_json:
        whole_run = {} if actor_id else _run_fields(tree)
        emit_json(_actor_fields(tree, node) | stored | whole_run)
    else:
        about_run = [] if actor_id else _run_sections(tree, needs_resume=mode.embedded)
        emit("\n\n".join([*about_run, *_actor_sections(tree, node, stored)]))
    return 0


async def _stored(mode: Mode, run_id: str, actor_id: str) -> dict[str, Any]:
    """What events do not have. It is gone once the run's retention has passed."""
    if not mode.is_stored(run_id):
        return {}
    from agentd.store import queries

    async with mode.client(run_id) as client:
        if not await queries.actor_field(client.redis, actor_id, "run"):
            return {}
        return {
            "behavior": (await queries.behaviors(client.redis, [actor_id]))[0],
            "mailbox": await queries.mailbox(client.redis, actor_id),
            "conversation": await queries.history(client.redis, actor_id),
        }


def _actor_fields(tree: Tree, node: Node) -> dict[str, Any]:
    return {
        "actor_id": node.id,
        "run_id": tree.run_id,
        "name": node.name,
        "parent_id": node.parent and node.parent.id,
        "customer": node.customer,
        "state": node.state,
        "activity": activity(node),
        "capabilities": node.capabilities,
        "own_cost_usd": round(node.own_cost, 9),
        "cost_usd": round(node.cost, 9),
        "model_calls": node.calls,
        "children": [child.id for child in node.children],
    }


def _run_fields(tree: Tree) -> dict[str, Any]:
    fields = msgspec.structs.asdict(tree.outcome()) | {"status": tree.status}
    fields["reason"] = None if tree.status == "running" else fields["reason"]
    members = [_actor_fields(tree, node) for node in tree.nodes.values()]
    return fields | {"tree": members}


def _run_sections(tree: Tree, *, needs_resume: bool) -> list[str]:
    outcome = tree.outcome()
    sections = [as_plain(draw(tree, tree.root, 120, 60, feed=False)), totals(tree)]
    if tree.status in ("paused", "interrupted") or tree.stuck:
        sections.append("\n".join(next_steps(tree, needs_resume=needs_resume)))
    elif tree.stop:
        heading = f"Result ({outcome.reason})" if outcome.reason else "Result"
        sections.append(section(heading, as_text(outcome.result)))
        sections += [
            section(f"Handed off by {h.actor_id}", as_text(h.result)) for h in outcome.handoffs
        ]
    if changed := changed_files(outcome):
        sections.append("\n".join(changed))
    return sections


def _actor_sections(tree: Tree, node: Node, stored: dict[str, Any]) -> list[str]:
    parent = node.parent.id if node.parent else "none"
    facts = [
        f"run {tree.run_id}, parent {parent}, customer {node.customer}",
        f"cost {usd(node.own_cost)}, with its descendants {usd(node.cost)}, left {usd(node.left)}",
        f"capabilities {as_text(node.capabilities)}",
    ]
    sections = [section(f"{node.id}  {activity(node)}", "\n".join(facts))]
    if not stored:
        return [*sections, "Its conversation is no longer stored."]
    behavior = stored["behavior"]
    if node.kind == "agent":
        parts = [behavior.prompt, f"tools: {', '.join(behavior.tools) or 'none'}"]
        parts += [f"context: {as_text(behavior.context)}"] * (behavior.context != "")
        sections.append(section("Behavior", "\n".join(filter(None, parts))))
    sections += [
        f"Mailbox: {len(stored['mailbox'])} unread",
        *map(transcript.message_section, stored["mailbox"]),
    ]
    return [*sections, "Conversation", *transcript.conversation(stored["conversation"])]
