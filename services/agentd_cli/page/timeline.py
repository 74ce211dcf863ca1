"""An actor's life as stretches of the run's time, each named for what the actor waited for."""

from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from agentd_watcher.node import Node, Phase
from agentd_watcher.tree import Tree
from agentd_watcher.views.lines import duration

_FINEST = 0.004  # of the width; anything shorter joins the stretch before it
_WAITS = {
    **dict.fromkeys(("results", "message", "program"), "actors"),
    **dict.fromkeys(("money", "cost_limit"), "money"),
    **dict.fromkeys(("rate_limit", "retry", "api", "batch"), "api"),
    **dict.fromkeys(("runner", "function", "mcp"), "tool"),
    **dict.fromkeys(("answer", "approval"), "person"),
}


class Stretch(NamedTuple):
    kind: str
    start: float  # these two are fractions of the run's time
    end: float
    took: str


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _kind(phase: Phase) -> str:
    if phase.state == "running":
        return "model" if phase.activity == "model" else "tool"
    return _WAITS.get(phase.activity, "queue")


class Timeline:
    def __init__(self, tree: Tree, root: Node) -> None:
        is_running = tree.status == "running"
        self._start = seconds(root.began)
        self._now = datetime.now(UTC).timestamp() if is_running else seconds(tree.last_timestamp)
        self._length = max(self._now - self._start, 0.001)

    def marks(self) -> list[str]:
        return [duration(self._length * quarter / 4) for quarter in range(1, 5)]

    def seconds_lived(self, node: Node) -> float:
        return self._end_of(node) - seconds(node.began)

    def of_actor(self, node: Node) -> list[Stretch]:
        if node.kind == "workflow":  # its own turns take no time, and there is one for each result
            return [self._stretch("actors", seconds(node.began), self._end_of(node))]
        phases = node.phases[:-1] if node.ended else node.phases
        moments = [*(seconds(phase.since) for phase in phases), self._end_of(node)]
        merged: list[tuple[str, float, float]] = []
        for phase, (start, end) in zip(phases, pairwise(moments), strict=True):
            kind = _kind(phase)
            if merged and (merged[-1][0] == kind or self._is_too_fine(*merged[-1][1:])):
                earlier_kind, earlier_start, _ = merged.pop()
                kind = kind if end - start > start - earlier_start else earlier_kind
                start = earlier_start
            merged.append((kind, start, end))
        return [self._stretch(*each) for each in merged]

    def of_items(self, items: list[Node]) -> Stretch:
        """From the first one's start to the last one's end."""
        ends = [item.ended for item in items if item.ended]
        end = seconds(max(ends)) if len(ends) == len(items) else self._now
        return self._stretch("actors", seconds(items[0].began), end)

    def _end_of(self, node: Node) -> float:
        return seconds(node.ended) if node.ended else self._now

    def _is_too_fine(self, start: float, end: float) -> bool:
        return end - start < self._length * _FINEST

    def _stretch(self, kind: str, start: float, end: float) -> Stretch:
        left, right = (round((moment - self._start) / self._length, 4) for moment in (start, end))
        return Stretch(kind, left, right, duration(end - start))
