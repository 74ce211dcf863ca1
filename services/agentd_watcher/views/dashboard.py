"""A run as one picture: its header and budget, its actors, and its latest messages."""

from agentd.actors.events import BehaviorChanged
from agentd.actors.money import usd
from agentd_watcher.node import Node
from agentd_watcher.tree import FeedEvent, Tree
from agentd_watcher.views.lines import counted, elapsed, message_line
from agentd_watcher.views.styled_text import LOOKS, Line, clip
from agentd_watcher.views.table import table

_FEED_ROWS = 10


def draw(tree: Tree, top: Node | None, width: int, height: int, *, feed: bool) -> list[Line]:
    """At most `height` lines of `width` columns, for `top` and its descendants."""
    if not tree.root or not top:
        return []
    lines = [_title(tree, tree.root, width), _budget(tree, tree.root, width)]
    if height >= 20:
        lines.append([])
    for_feed = min(height // 4, _FEED_ROWS) + 1 if feed and height >= 12 else 0
    lines += table(tree, top, width, max(height - len(lines) - for_feed, 2))
    if for_feed:
        lines += [[], *_feed(tree, top, width, min(height - len(lines) - 1, _FEED_ROWS))]
    return lines


def _title(tree: Tree, root: Node, width: int) -> Line:
    glyph, style = LOOKS[tree.status]
    title = f"{glyph} {tree.run_id} {tree.status}"
    done = f"{root.size - root.live:,}/{root.size:,} done"
    facts = [done, counted(tree.calls, "call"), elapsed(tree, root)]
    if tree.scripted:
        facts.append("scripted model")
    if tree.cache_saved > 0:
        facts.append(f"cache saved {usd(tree.cache_saved)}")
    return [(title, f"bold {style}"), (clip("  " + " · ".join(facts), width - len(title)), "")]


def _budget(tree: Tree, root: Node, width: int) -> Line:
    limit, used = root.limit or 0, root.cost + root.unconfirmed
    waiting = tree.waiting["money"] + tree.waiting["cost_limit"]
    note = f"  {waiting:,} waiting for budget" if waiting else ""
    figures = f" {usd(used)} of {usd(limit)}"
    size = max(min(width - len(figures + note), 30), 0)
    filled = min(round(size * used / limit), size) if limit else size
    style = "red" if used > 0.9 * limit else "yellow" if used > 0.7 * limit else "green"
    return [("━" * filled, style), ("─" * (size - filled), "dim"), (figures, ""), (note, "yellow")]


def _feed(tree: Tree, top: Node, width: int, height: int) -> list[Line]:
    def line(event: FeedEvent) -> Line:
        time, (who, what) = event.timestamp[11:19] + " ", message_line(event)
        who = clip(who, width - len(time))
        style = "magenta" if isinstance(event, BehaviorChanged) else "cyan"
        return [(time, "dim"), (who, style), (clip(f" {what}", width - len(time + who)), "")]

    return [line(event) for event in [e for e in tree.feed if tree.concerns(e, top)][-height:]]
