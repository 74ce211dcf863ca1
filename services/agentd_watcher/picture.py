"""The tree, its header and its feed, laid out as styled spans. Nothing here is ever markup."""

from datetime import UTC, datetime

from rich.cells import cell_len, set_cell_size

from agentd.actors.money import usd
from agentd.actors.text import one_line
from agentd_watcher.folding import Folded, Row, visible_rows
from agentd_watcher.lines import activity, counted, duration, message_line
from agentd_watcher.tree import Node, Tree

Span = tuple[str, str]  # text and style
Line = list[Span]
WIDE = 120  # columns from which the behavior has a column of its own
_LOOKS = {
    "queued": ("○", "dim"),
    "running": ("●", "cyan"),
    "sleeping": ("◌", "blue"),
    "blocked": ("◆", "yellow"),
    "paused": ("◆", "yellow"),
    "interrupted": ("◆", "yellow"),
    "completed": ("✓", "green"),
    "failed": ("✗", "red"),
    "cancelled": ("⊘", "magenta"),
}
_FIGURES = "{:>8}{:>8}{:>8}{:>5}{:>7}"


def _cell(text: str, width: int) -> str:
    if width < 1:
        return ""
    return (
        set_cell_size(text, width)
        if cell_len(text) <= width
        else set_cell_size(text, width - 1) + "…"
    )


def _money(dollars: float) -> str:
    return (
        f"${dollars / 1000:,.0f}k"
        if dollars >= 10_000
        else f"${dollars:,.0f}"
        if dollars >= 100
        else usd(dollars)
    )


def elapsed(tree: Tree, node: Node) -> str:
    until = node.ended if node is not tree.root else None
    until = until or (tree.last_timestamp if tree.status != "running" else None)
    end = datetime.fromisoformat(until) if until else datetime.now(UTC)
    return duration((end - datetime.fromisoformat(node.began)).total_seconds())


def totals(tree: Tree) -> str:
    if not (root := tree.root):
        return ""
    parts = [usd(root.cost) + (" (scripted model)" if tree.scripted else "")]
    parts += [f"{usd(root.unconfirmed)} unconfirmed"] * (root.unconfirmed > 0)
    parts += [f"cache saved {usd(max(tree.cache_saved, 0))}"] * (not tree.scripted)
    return " · ".join(
        [*parts, counted(tree.calls, "call"), counted(root.size, "actor"), elapsed(tree, root)]
    )


def _header(tree: Tree, root: Node, width: int) -> list[Line]:
    glyph, style = _LOOKS[tree.status]
    limit, used = root.limit or 0, root.cost + root.unconfirmed
    brake = tree.waiting["money"] + tree.waiting["cost_limit"]
    note = f"  money is the brake: {brake:,} waiting" if brake else ""
    figures = f" {usd(used)} of {usd(limit)}"
    size = max(min(width - len(figures + note), 40), 0)
    filled = min(round(size * used / limit), size) if limit else size
    title = f"{glyph} {tree.run_id} {tree.status}"
    done = f"{root.size - root.live:,}/{root.size:,} done"
    counts = f"  {done} · {counted(tree.calls, 'call')} · {elapsed(tree, root)}"
    counts += (
        " · scripted model"
        if tree.scripted
        else f" · cache saved {usd(tree.cache_saved)}" * (tree.cache_saved > 0)
    )
    bar = "red" if used > 0.9 * limit else "yellow" if used > 0.7 * limit else "green"
    return [
        [(title, f"bold {style}"), (_cell(counts, width - len(title)).rstrip(), "")],
        [("━" * filled, bar), ("─" * (size - filled), "dim"), (figures, ""), (note, "yellow")],
    ]


def _label(row: Row) -> str:
    if isinstance(row.shown, Folded):
        return f"… {sum(row.shown.states.values()):,} more"
    node = row.shown
    named = "" if node.id[:-9] == node.name.lower() else f" {one_line(node.name)}"
    return node.id + (f" +{row.hidden:,}" if row.hidden else "") + named


def _row(tree: Tree, row: Row, widths: tuple[int, int, int]) -> Line:
    names, doing, behaviors = widths
    branch = row.branch[-max(names - 16, 2) :]
    label = _cell(_label(row), names - len(branch) - 2)
    if isinstance(row.shown, Folded):
        states = [f"{number:,} {state}" for state, number in row.shown.states.most_common()]
        states.sort(key=lambda text: not text.endswith(("failed", "blocked")))
        states += [f"{row.shown.below:,} below"] * bool(row.shown.below)
        text = _cell(", ".join(states), doing + behaviors + 8)
        style = "red" if "failed" in row.shown.states else "dim"
        return [
            (branch, "dim"),
            (f"{label}   ", "dim"),
            (text, style),
            (f"{_money(row.shown.cost):>8}", "dim"),
        ]
    node = row.shown
    glyph, style = _LOOKS[node.state]
    left = ("", "") if node.ended and not node.live else (_money(node.left), node.children_left)
    figures = _FIGURES.format(
        _money(node.own_cost),
        _money(node.cost) if node.children else "",
        left[0],
        "" if left[1] is None else min(int(left[1] or 0), 9999) if left[0] else "",
        elapsed(tree, node),
    )
    done = node.state == "completed"
    return [
        (branch, "dim"),
        (f"{glyph} ", style),
        (f"{label} ", "" if node.ended else "bold"),
        (_cell(activity(node), doing), "dim" if done else style),
        (_cell(f"  {one_line(node.behavior)}", behaviors), "dim italic"),
        (figures, "dim" if done else ""),
    ]


def _table(tree: Tree, top: Node, width: int, height: int) -> list[Line]:
    rows = list(visible_rows(top, height - 1))
    room = max(width - len(_FIGURES.format(*[""] * 5)) - 1, 20)
    longest = max(len(row.branch) + 2 + cell_len(_label(row)) for row in rows)
    ids = max(
        len(r.branch) + 2 + len(r.shown.id if isinstance(r.shown, Node) else "") for r in rows
    )
    names = min(max(ids, min(longest, room // 2)), room - 10)
    described = [row for row in rows if isinstance(row.shown, Node) and row.shown.behavior]
    behaviors = (room - names) * 2 // 5 if width >= WIDE and described else 0
    widths = (names, room - names - behaviors, behaviors)
    heading = _cell("ACTOR", names + 1) + _cell("DOING", widths[1]) + _cell("  BEHAVIOR", behaviors)
    lines: list[Line] = [
        [(heading + _FIGURES.format("OWN", "TREE", "LEFT", "KIDS", "TIME"), "dim")]
    ]
    spare = 0 if behaviors else height - 1 - len(rows)
    for row, after in zip(rows, [*rows[1:], None], strict=True):
        lines.append(_row(tree, row, widths))
        if spare >= len(described) and isinstance(row.shown, Node) and row.shown.behavior:
            stem = after.branch[:-2] + "│ " if after else ""
            stem = stem.ljust(len(row.branch) + 2)
            lines.append(
                [
                    (stem, "dim"),
                    (
                        _cell(f"as: {one_line(row.shown.behavior)}", width - len(stem)).rstrip(),
                        "dim italic",
                    ),
                ]
            )
    return lines


def _feed(tree: Tree, top: Node, width: int, height: int) -> list[Line]:
    events = [event for event in tree.feed if tree.concerns(event, top)][-height:]
    lines: list[Line] = []
    for event in events:
        who, what = message_line(event)
        who = _cell(who, min(len(who), width - 9))
        style = "magenta" if event["type"] == "actor_become" else "cyan"
        lines.append(
            [
                (event["timestamp"][11:19] + " ", "dim"),
                (who, style),
                (_cell(f" {what}", width - 9 - len(who)).rstrip(), ""),
            ]
        )
    return lines


def draw(tree: Tree, top: Node | None, width: int, height: int, *, feed: bool) -> list[Line]:
    """At most `height` lines of `width` columns, for `top` and its descendants."""
    if not tree.root or not top:
        return []
    lines = _header(tree, tree.root, width)
    feed_rows = min(height // 4, 10) if feed and height >= 12 else 0
    lines += _table(tree, top, width, max(height - len(lines) - (feed_rows and feed_rows + 1), 2))
    if feed_rows:
        lines += [[], *_feed(tree, top, width, min(height - len(lines) - 1, 12))]
    return lines


def as_plain(lines: list[Line]) -> str:
    return "\n".join("".join(text for text, _ in line).rstrip() for line in lines)
