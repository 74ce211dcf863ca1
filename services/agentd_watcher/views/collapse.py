"""Choosing the actors that fit on a screen. The rest fold into counted lines."""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from agentd_watcher.node import Node

SIBLINGS = 8  # shown under one parent, apart from those in trouble, when not everything fits


class Folded(NamedTuple):
    states: Counter[str]
    below: int  # descendants of the folded actors
    cost: float


class Row(NamedTuple):
    branch: str  # the lines that lead to it
    shown: Node | Folded
    hidden: int = 0  # descendants that have no row of their own or folded


def _urgency(node: Node) -> int:
    """0 for trouble, 1 for work under way, 2 for an actor that only waits, and 3 once it ends."""
    if node.troubled:
        return 0
    if not node.live:
        return 3
    return 2 if node.state in ("queued", "blocked") and node.live == 1 else 1


def _choose(top: Node, rows: int) -> set[Node]:
    if top.size <= rows:
        return set(top.subtree())
    chosen, order, rows = {top}, count(), rows - 1
    shown_children: Counter[Node | None] = Counter()
    candidates: list[tuple[int, int, int, int, Node]] = []

    def offer_children(parent: Node, depth: int) -> None:
        best = heapq.nsmallest(rows, parent.children, key=_urgency)
        for rank, child in enumerate(best):
            heapq.heappush(candidates, (_urgency(child), rank + depth, depth, next(order), child))

    offer_children(top, 1)
    while candidates:
        urgency, _, depth, _, node = heapq.heappop(candidates)
        assert node.parent
        before, siblings = shown_children[node.parent], len(node.parent.children)
        # The first child shown also needs a line for the folded ones, and the last frees it.
        cost = 1
        if before == 0:
            cost += 1
        if before + 1 == siblings:
            cost -= 1
        if cost > rows or (urgency and before >= SIBLINGS and cost):
            continue
        chosen.add(node)
        shown_children[node.parent] += 1
        rows -= cost
        if urgency < 3:
            offer_children(node, depth + 1)
    return chosen


def visible_rows(top: Node, rows: int) -> Iterator[Row]:
    """At most that many. Failures and blocked actors come first, and finished subtrees last."""
    chosen = _choose(top, max(rows, 1))
    stack: list[tuple[Node | Folded, str, str]] = [(top, "", "")]
    while stack:
        item, branch, stem = stack.pop()
        if isinstance(item, Folded):
            yield Row(branch, item)
            continue
        shown: list[Node | Folded] = [child for child in item.children if child in chosen]
        yield Row(branch, item, 0 if shown else item.size - 1)
        if shown and (rest := [child for child in item.children if child not in chosen]):
            below = sum(child.size - 1 for child in rest)
            shown.append(Folded(Counter(c.state for c in rest), below, sum(c.cost for c in rest)))
        for position, child in enumerate(reversed(shown)):
            stack.append(
                (child, stem + ("├ " if position else "└ "), stem + ("│ " if position else "  "))
            )
