"""The actors of a tree, a row each: who it is, what it does, and its figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from rich.cells import cell_len

from agentd.text import one_line
from agentd_watcher.node import Node, RecentCall
from agentd_watcher.tree import Tree
from agentd_watcher.views.collapse import Folded, Row, visible_rows
from agentd_watcher.views.lines import activity, busy_for, elapsed, last_words
from agentd_watcher.views.styled_text import LOOKS, Line, Span, cell, clip, clip_start

WIDE = 120  # columns from which the behavior has a column of its own
_FIGURES = "{:>7}{:>7}{:>7}{:>5}{:>7}"
_HEADINGS = _FIGURES.format("OWN", "TREE", "LEFT", "KIDS", "TIME")


class _Widths(NamedTuple):
    actor: int
    doing: int
    behavior: int


@dataclass
class _Notes:
    """The lines under an actor's own."""

    behavior: str = ""
    calls: tuple[RecentCall, ...] = ()
    tail: str = ""

    def spans(self, width: int) -> Iterator[Span]:
        if self.behavior:
            yield clip(f"as: {self.behavior}", width), "dim italic"
        for called, returned in self.calls:
            glyph, style = ("✗", "dim red") if returned.is_error else ("·", "dim")
            yield clip(one_line(f"{glyph} {called.tool} {called.input_summary}"), width), style
        if self.tail:
            yield f"▸ {clip_start(self.tail, width - 2)}", ""


def table(tree: Tree, top: Node, width: int, height: int) -> list[Line]:
    rows = list(visible_rows(top, height - 1))
    described = sum(bool(_behavior(row)) for row in rows)
    widths = _widths(rows, width, with_behavior=width >= WIDE and described > 0)
    heading = cell("ACTOR", widths.actor + 1) + cell("DOING", widths.doing)
    lines: list[Line] = [[(heading + cell("  BEHAVIOR", widths.behavior) + _HEADINGS, "dim")]]
    notes = _notes(tree, rows, height - 1 - len(rows), with_behavior=not widths.behavior)
    for row, after in pairwise([*rows, Row("", top)]):
        if isinstance(node := row.shown, Folded):
            lines.append(_folded_line(row, node, widths))
            continue
        tail = "" if notes[node].tail else last_words(tree.tails.of(node))
        lines.append(_actor_line(tree, row, node, widths, tail))
        stem = (after.branch and after.branch[:-2] + "│").ljust(len(row.branch) + 2)
        lines += ([(stem, "dim"), span] for span in notes[node].spans(width - len(stem)))
    return lines


def _notes(tree: Tree, rows: list[Row], free: int, *, with_behavior: bool) -> dict[Node, _Notes]:
    """Shares out the free rows. Each kind of note is given to all that have it, or to none."""
    notes = {row.shown: _Notes() for row in rows if isinstance(row.shown, Node)}
    described = [node for node in notes if node.behavior and with_behavior]
    if len(described) <= free:
        free -= len(described)
        for node in described:
            notes[node].behavior = one_line(node.behavior)
    busy = [node for node in notes if tree.is_busy(node)]
    if busy and len(busy) <= free:
        calls_each = free // len(busy) - 1
        for node in busy:
            notes[node].tail = last_words(tree.tails.of(node))
            notes[node].calls = node.recent_calls[-calls_each:] if calls_each else ()
    return notes


def _widths(rows: list[Row], width: int, *, with_behavior: bool) -> _Widths:
    """Ids stay whole if they can, since people copy them."""
    room = max(width - len(_HEADINGS) - 1, 20)
    labels = max(len(row.branch) + 2 + cell_len(_label(row)) for row in rows)
    ids = max(
        len(row.branch) + 2 + len(row.shown.id) for row in rows if isinstance(row.shown, Node)
    )
    actor = min(max(ids, min(labels, room * 3 // 5 if width < WIDE else room * 2 // 5)), room - 10)
    behavior = (room - actor) * 2 // 5 if with_behavior else 0
    return _Widths(actor, room - actor - behavior, behavior)


def _behavior(row: Row) -> str:
    return one_line(row.shown.behavior) if isinstance(row.shown, Node) else ""


def _label(row: Row) -> str:
    if isinstance(node := row.shown, Folded):
        return f"… {node.states.total():,} more"
    name = "" if node.id.rpartition("-")[0] == node.name.lower() else node.name
    return one_line(f"{node.id} {f'+{row.hidden:,}' if row.hidden else ''} {node.item or name}")


def _money(dollars: float) -> str:
    """Six characters at most."""
    if dollars >= 100_000:
        return f"${dollars / 1000:.0f}k"
    if dollars >= 99.99:
        return f"${dollars:.0f}"
    return f"${dollars:.2f}" if dollars >= 9.999 else f"${dollars:.3f}"


def _branch(row: Row, widths: _Widths) -> str:
    return row.branch[-max(widths.actor - 16, 2) :]


def _folded_line(row: Row, folded: Folded, widths: _Widths) -> Line:
    branch = _branch(row, widths)
    states = sorted(folded.states.most_common(), key=lambda counted: counted[0] != "failed")
    counts = [f"{number:,} {state}" for state, number in states]
    if folded.below:
        counts.append(f"{folded.below:,} below them")
    text = cell(f"{_label(row)}: {', '.join(counts)}", sum(widths) + 8 - len(branch))
    style = "red" if "failed" in folded.states else "dim"
    return [(branch, "dim"), (text, style), (f"{_money(folded.cost):>7}", "dim")]


def _doing(tree: Tree, node: Node, width: int, tail: str) -> str:
    """With a `tail` that has no line of its own, that takes the place of the activity."""
    doing = activity(node)
    if not tree.is_busy(node):
        return doing.removeprefix("completed: ") if width < 30 else doing
    took = f" {busy_for(node)}"
    if tail:
        return f"▸ {clip_start(tail, width - len(took) - 2)}{took}"
    if width - len(took) < cell_len(doing) <= width:
        return doing
    return clip(doing, width - len(took)) + took


def _actor_line(tree: Tree, row: Row, node: Node, widths: _Widths, tail: str) -> Line:
    branch, (glyph, style) = _branch(row, widths), LOOKS[node.state]
    children_left = None if node.ended else node.children_left
    figures = _FIGURES.format(
        _money(node.own_cost),
        _money(node.cost) if node.children else "",
        _money(node.left) if node.live else "",
        "" if children_left is None else min(children_left, 9999),
        elapsed(tree, node),
    )
    quiet = "dim" if node.state == "completed" else ""
    return [
        (branch, "dim"),
        (f"{glyph} ", style),
        (cell(_label(row), widths.actor - len(branch) - 2) + " ", "" if node.ended else "bold"),
        (cell(_doing(tree, node, widths.doing, tail), widths.doing), quiet or style),
        (cell(f"  {_behavior(row)}", widths.behavior), "dim italic"),
        (figures, quiet),
    ]
