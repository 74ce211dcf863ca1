"""The command `show`."""

import shlex
from typing import TYPE_CHECKING, Any

import msgspec

from agentd.actors.events import Event, ToolReturned
from agentd.actors.money import usd
from agentd.backend import Backend, find, open_backend
from agentd.errors import AgentdError
from agentd.text import as_text
from agentd_cli.output import emit, emit_json, tell
from agentd_watcher.node import Node
from agentd_watcher.tree import Tree, load_tree
from agentd_watcher.views import transcript
from agentd_watcher.views.dashboard import draw
from agentd_watcher.views.lines import activity, changed_files, next_steps, totals
from agentd_watcher.views.styled_text import as_plain
from agentd_watcher.views.transcript import section

if TYPE_CHECKING:
    from agentd.runs import StoredActor


async def show(prefix: str, *, as_json: bool, as_mermaid: bool) -> int:
    async with open_backend(on_notice=tell) as backend:
        run_id, actor_id = await find(backend, prefix)
        tree, events = await load_tree(backend, run_id)
        node = tree.nodes.get(actor_id) if actor_id else tree.root
        if not node:
            raise AgentdError(f"{run_id} has no events here yet. Try `agentd resume {run_id}`.")
        if as_mermaid:
            emit("\n".join(transcript.mermaid(e for e in events if tree.concerns(e, node))))
            return 0
        stored = await _stored_actor(backend, run_id, node.id)
    if as_json:
        whole_run = {} if actor_id else _run_fields(tree)
        emit_json(_actor_fields(tree, node) | (stored._asdict() if stored else {}) | whole_run)
        return 0
    about_run = []
    if not actor_id:
        about_run = _run_sections(tree, needs_resume=not backend.has_standing_workers)
        about_run += _format_1_snapshots(events)
    emit("\n\n".join([*about_run, *_actor_sections(tree, node, stored)]))
    return 0


async def _stored_actor(backend: Backend, run_id: str, actor_id: str) -> "StoredActor | None":
    if not backend.is_stored(run_id):
        return None
    from agentd.runs import Run  # the Redis client is slow to import

    return await (await Run.open(backend, run_id)).stored_actor(actor_id)


def _format_1_snapshots(events: list[Event]) -> list[str]:
    """Runs of that format kept the user's uncommitted work in git refs."""
    refs: dict[str, str] = {}
    for event in events:
        if isinstance(event, ToolReturned) and event.saved:
            refs |= event.saved
    return [
        section(
            f"Uncommitted work in {folder} was saved before the run",
            f"See it: git -C {shlex.quote(folder)} diff {ref}",
        )
        for folder, ref in refs.items()
    ]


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


def _actor_sections(tree: Tree, node: Node, stored: "StoredActor | None") -> list[str]:
    parent = node.parent.id if node.parent else "none"
    facts = [
        f"run {tree.run_id}, parent {parent}, customer {node.customer}",
        f"cost {usd(node.own_cost)}, with its descendants {usd(node.cost)}, left {usd(node.left)}",
        f"capabilities {as_text(msgspec.to_builtins(node.capabilities))}",
    ]
    sections = [section(f"{node.id}  {activity(node)}", "\n".join(facts))]
    if not stored:
        return [*sections, "Its conversation is no longer stored."]
    behavior = stored.behavior
    if node.kind == "agent":
        parts = [behavior.prompt, f"tools: {', '.join(behavior.tools) or 'none'}"]
        if behavior.context != "":
            parts.append(f"context: {as_text(behavior.context)}")
        sections.append(section("Behavior", "\n".join(filter(None, parts))))
    sections += [
        f"Mailbox: {len(stored.mailbox)} unread",
        *(transcript.message_entry(message).as_section() for message in stored.mailbox),
    ]
    entries = transcript.conversation(stored.conversation)
    return [*sections, "Conversation", *(entry.as_section() for entry in entries)]
