"""What runs need of a person, as cards. A waiting call is shown whole, as `approve` covers it."""

from collections.abc import Iterator
from itertools import islice

from agentd.actors.events import ActorWaits, MessageSent
from agentd.actors.money import usd
from agentd.text import as_text, one_line, printable
from agentd_cli.page.rows import Json
from agentd_watcher.node import Node
from agentd_watcher.tree import Tree
from agentd_watcher.views.lines import counted, faults, higher_limit

_MOST_CARDS = 20


def inbox(trees: list[Tree]) -> Json:
    """Questions come first, since a run that is only stopped can wait."""
    asking = [(tree, node) for tree in trees for node in tree.asking]
    cards = [_question(tree, node) for tree, node in islice(asking, _MOST_CARDS)]
    stops = [card for tree in trees if tree.root for card in _stops(tree, tree.root)]
    return {"total": len(asking) + len(stops), "cards": [*cards, *stops][:_MOST_CARDS]}


def _card(tree: Tree, kind: str, key: object) -> Json:
    name = one_line(tree.root.name) if tree.root else ""
    return {"kind": kind, "key": f"{tree.run_id} {key}", "run": tree.run_id, "run_name": name}


def _question(tree: Tree, node: Node) -> Json:
    asked = node.question
    about = {"actor": node.id, "item": one_line(node.item)}
    if isinstance(asked, ActorWaits):
        arguments = [(one_line(k), printable(as_text(v))) for k, v in (asked.input or {}).items()]
        call = {"tool": one_line(node.detail), "call_id": asked.call_id, "arguments": arguments}
        return _card(tree, "approval", asked.seq) | about | call
    text = printable(as_text(asked.payload)) if isinstance(asked, MessageSent) else ""
    return _card(tree, "question", node.id) | about | {"text": text}


def _stops(tree: Tree, root: Node) -> Iterator[Json]:
    short_of_money = tree.waiting["cost_limit"]
    if root.kind == "program" and tree.status != "running" and not tree.asking:
        yield _card(tree, "program", "") | {"text": "To go on, run its Python program again."}
    elif short_of_money and root.limit is not None:
        text = (
            f"{usd(root.cost + root.unconfirmed)} of {usd(root.limit)} is used, and the next call"
            f" of {counted(short_of_money, 'actor')} does not fit."
        )
        yield _card(tree, "money", root.limit) | {"text": text, "limit": higher_limit(root.limit)}
    elif text := "\n".join(faults(tree)):
        yield _card(tree, "stopped", "fault") | {"text": text}
    elif tree.status == "interrupted":
        yield _card(tree, "stopped", "interrupted") | {"text": "It was interrupted."}
    elif tree.status == "paused" and tree.stop and not tree.asking:
        text = f"It paused for: {one_line(tree.stop.reason or '')}"
        yield _card(tree, "stopped", "paused") | {"text": text}
