"""The actors of a tree, a row each: who it is, what it does, and its figures."""

from itertools import pairwise
from typing import NamedTuple

from rich.cells import cell_len

from agentd.text import one_line
from agentd_watcher.tree import Node, Tree
from agentd_watcher.views.collapse import Folded, Row, visible_rows
from agentd_watcher.views.lines import activity, elapsed
from agentd_watcher.views.styled_text import LOOKS, Line, cell, clip

WIDE = 120  # columns from which the behavior has a column of its own
_FIGURES = "{:>7}{:>7}{:>7}{:>5}{:>7}"
_HEADINGS = _FIGURES.format("OWN", "TREE", "LEFT", "KIDS", "TIME")


class _Widths(NamedTuple):
    actor: int
    doing: int
    behavior: int


def table(tree: Tree, top: Node, width: int, height: int) -> list[Line]:
    rows = list(visible_rows(top, height - 1))
    described = sum(bool(_behavior(row)) for row in rows)
    widths = _widths(rows, width, with_behavior=width >= WIDE and described > 0)
    heading = cell("ACTOR", widths.actor + 1) + cell("DOING", widths.doing)
    lines: list[Line] = [[(heading + cell("  BEHAVIOR", widths.behavior) + _HEADINGS, "dim")]]
    behavior_below = not widths.behavior and len(rows) + described < height
    for row, after in pairwise([*rows, Row("", top)]):
        if isinstance(row.shown, Folded):
            lines.append(_folded_line(row, row.shown, widths))
        else:
            lines.append(_actor_line(tree, row, row.shown, widths))
        if behavior_below and (behavior := _behavior(row)):
            stem = (after.branch and after.branch[:-2] + "│").ljust(len(row.branch) + 2)
            lines.append(
                [(stem, "dim"), (clip(f"as: {behavior}", width - len(stem)), "dim italic")]
            )
    return lines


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


def _actor_line(tree: Tree, row: Row, node: Node, widths: _Widths) -> Line:
    branch, (glyph, style), doing = _branch(row, widths), LOOKS[node.state], activity(node)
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
        (
            cell(doing.removeprefix("completed: ") if widths.doing < 30 else doing, widths.doing),
            quiet or style,
        ),
        (cell(f"  {_behavior(row)}", widths.behavior), "dim italic"),
        (figures, quiet),
    ]
