"""The rows of a run's tree and of a step's items. Only those in view are put into words."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from agentd.actors.money import usd
from agentd.text import one_line
from agentd_cli.page.timeline import Timeline
from agentd_cli.page.view import View
from agentd_watcher.node import Node
from agentd_watcher.tree import Tree
from agentd_watcher.views.lines import activity, busy_for, counted, duration, last_words

Json = dict[str, Any]
FILTERS: dict[str, Callable[[Node], bool]] = {
    "all": lambda node: True,
    "running": lambda node: node.state == "running",
    "needs_you": lambda node: node.state == "blocked" and node.in_trouble,
    "failed": lambda node: node.state == "failed",
}


class Step(NamedTuple):
    """A `for_each`, which has a row of its own above its items."""

    id: str
    name: str
    items: list[Node]

    @property
    def cost(self) -> float:
        return sum(item.cost for item in self.items)

    @property
    def still_to_start(self) -> int:
        """At most, since a condition may skip some. It is 0 once none is under way."""
        is_under_way = not all(item.ended for item in reversed(self.items))
        return max(self.items[0].item_count - len(self.items), 0) if is_under_way else 0


def steps_of(tree: Tree) -> list[Step]:
    return [Step(f"{owner}/{name}", name, items) for (owner, name), items in tree.items.items()]


def _is_wanted(view: View) -> Callable[[Node], bool]:
    passes, search = FILTERS[view.show], view.search.strip().casefold()
    if not search:
        return passes
    return lambda n: passes(n) and search in f"{n.id} {n.name} {n.item} {activity(n)}".casefold()


def tree_rows(tree: Tree, root: Node, view: View, timeline: Timeline) -> tuple[int, list[Json]]:
    """How many rows there are, and those in view."""
    folded = set(view.folded.split())
    listed = list(_flatten(tree, root, view, folded))
    rows = []
    for entry, depth in listed[view.window]:
        if isinstance(entry, Step):
            row = _step_row(entry, timeline)
        else:
            row = _actor_row(tree, entry, timeline) | {"timeline": timeline.of_actor(entry)}
        has_children = isinstance(entry, Step) or bool(entry.children)
        rows.append(
            row | {"depth": depth, "open": entry.id not in folded if has_children else None}
        )
    return len(listed), rows


def _flatten(
    tree: Tree, root: Node, view: View, folded: set[str]
) -> Iterator[tuple[Node | Step, int]]:
    """The actors that the view asks for, with their ancestors, in the order of their rows."""
    kept: set[Node] | None = None
    if view.show != "all" or view.search:
        wanted = filter(_is_wanted(view), tree.nodes.values())
        kept = {above for node in wanted for above in node.lineage()}
    step_led_by = {step.items[0]: step for step in steps_of(tree)}

    def is_kept(entry: Node | Step) -> bool:
        if kept is None:
            return True
        return not kept.isdisjoint(entry.items) if isinstance(entry, Step) else entry in kept

    def below(entry: Node | Step) -> list[Node | Step]:
        if isinstance(entry, Step):
            return list(entry.items)
        return [step_led_by.get(c, c) for c in entry.children if c in step_led_by or not c.is_item]

    stack: list[tuple[Node | Step, int]] = [(root, 0)] if is_kept(root) else []
    while stack:
        entry, depth = stack.pop()
        yield entry, depth
        if entry.id not in folded and (isinstance(entry, Step) or entry.children):
            children = [child for child in below(entry) if is_kept(child)]
            if view.sort_column == "cost":
                children.sort(key=lambda child: child.cost, reverse=view.is_descending)
            stack += [(child, depth + 1) for child in reversed(children)]


def item_rows(tree: Tree, step: Step, view: View, timeline: Timeline) -> tuple[int, list[Json]]:
    """How many rows there are, and those in view."""
    keys: dict[str, Callable[[Node], Any]] = {
        "item": lambda node: _in_natural_order(node.item),
        "status": lambda node: node.state,
        "result": lambda node: _in_natural_order(_outcome(node)),
        "calls": lambda node: node.calls,
        "cost": lambda node: node.cost,
        "time": timeline.seconds_lived,
    }
    is_wanted, key = _is_wanted(view), keys.get(view.sort_column)
    listed = [(number, item) for number, item in enumerate(step.items, 1) if is_wanted(item)]
    listed.sort(key=lambda pair: key(pair[1]) if key else pair[0], reverse=view.is_descending)
    rows = [
        _actor_row(tree, item, timeline) | {"number": number}
        for number, item in listed[view.window]
    ]
    return len(listed), rows


def _in_natural_order(text: str) -> tuple[float, str]:
    """Numbers sort as numbers, and before all other text."""
    is_number = text.removeprefix("-").replace(".", "", 1).isdecimal()
    return float(text) if is_number else float("inf"), text.casefold()


def _outcome(node: Node) -> str:
    return activity(node).removeprefix(f"{node.state}: ")


def _actor_row(tree: Tree, node: Node, timeline: Timeline) -> Json:
    is_busy = tree.is_busy(node)
    return {
        "id": node.id,
        "name": one_line(node.name),
        "item": one_line(node.item),
        "state": node.state,
        "doing": _outcome(node),
        "busy_for": busy_for(node) if is_busy else "",
        "writing": last_words(tree.tails.of(node)) if is_busy else "",
        "calls": node.calls,
        "cost": usd(node.cost),
        "time": duration(timeline.seconds_lived(node)),
    }


def _step_row(step: Step, timeline: Timeline) -> Json:
    states, stretch = Counter(item.state for item in step.items), timeline.of_items(step.items)
    by_urgency = ("running", "blocked", "sleeping", "queued", "failed", "cancelled", "completed")
    return {
        "id": step.id,
        "is_step": True,
        "name": one_line(step.name),
        "item": counted(len(step.items) + step.still_to_start, "item"),
        "state": next(state for state in by_urgency if states[state]),
        "doing": ", ".join(f"{number:,} {state}" for state, number in states.most_common()),
        "cost": usd(step.cost),
        "time": stretch.took,
        "timeline": [stretch],
    }
