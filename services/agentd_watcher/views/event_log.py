"""Events as the lines of a log. The items of a large `for_each` become counts."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from agentd.actors import events
from agentd.actors.events import Event
from agentd.actors.money import usd
from agentd.text import one_line
from agentd_watcher.node import NEEDS_A_PERSON
from agentd_watcher.views.lines import event_line

LARGE = 20  # items; a step with more is counted
_MOST_PROBLEMS = 50  # lines for one step's failures and questions
_COUNT_EVERY = 5.0  # seconds


@dataclass(eq=False)
class _Step:
    name: str
    item_count: int
    items: dict[str, str] = field(default_factory=dict)  # of the actors that have not ended
    ended: Counter[str] = field(default_factory=Counter)
    cost: float = 0.0
    problems: int = 0
    counted_at: float = 0.0
    has_news: bool = False  # since its counts were last printed

    @property
    def is_large(self) -> bool:
        return max(self.item_count, len(self.items) + self.ended.total()) > LARGE


def _counts_line(step: _Step, event: Event) -> str:
    parts = [f"{number:,} {status}" for status, number in sorted(step.ended.items())]
    if step.items:
        parts.append(f"{len(step.items):,} under way")
    size = f" ({step.item_count:,} items)" if step.item_count else ""
    counts = f"{', '.join(parts)} · {usd(step.cost)}"
    return f"{event.timestamp[11:19]} {one_line(step.name)}{size}: {counts}"


def is_notable(event: Event) -> bool:
    """Words for a person, and a tool that was left out, are printed whatever else is shown."""
    match event:
        case events.MessageSent():
            return event.is_for_a_person
        case events.ToolReturned():
            return event.call_id is None
    return isinstance(event, events.RunNotice)


class EventLog:
    def __init__(self) -> None:
        self._steps: dict[str, dict[str, _Step]] = {}  # by workflow, and then by name
        self._step_of: dict[str, _Step] = {}  # for each live item, and all below it

    def lines(self, event: Event) -> list[str]:
        if isinstance(event, events.ActorCreated):
            self._add(event)
        step = self._step_of.get(_subject(event))
        line = event_line(event) if not step or not step.is_large or is_notable(event) else None
        lines = [*self._last_counts(event), line] if line else []
        if step:
            lines += self._count(step, event)
        if isinstance(event, events.ActorEnded):
            self._step_of.pop(event.actor_id, None)
            self._steps.pop(event.actor_id, None)
        return lines

    def _last_counts(self, event: Event) -> list[str]:
        """When a workflow says something else, or its run stops, its steps' counts come first."""
        lines = []
        for step in self._steps.get(event.actor_id, {}).values():
            if step.has_news and (not step.items or isinstance(event, events.RunStopped)):
                step.has_news = False
                lines.append(_counts_line(step, event))
        return lines

    def _add(self, event: events.ActorCreated) -> None:
        """The items of a step within an item count for the outermost step that is large."""
        self._steps.pop(event.actor_id, None)  # a run's events come again after a failover
        parent_id = event.parent_id or ""
        outer = self._step_of.get(parent_id)
        if event.item is not None and not (outer and outer.is_large):
            new = _Step(event.name, event.item_count or 0)
            step = self._steps.setdefault(parent_id, {}).setdefault(event.name, new)
            step.items[event.actor_id] = event.item
            self._step_of[event.actor_id] = step
        elif outer:
            self._step_of[event.actor_id] = outer

    def _count(self, step: _Step, event: Event) -> list[str]:
        problem = _problem(step, event) if step.is_large else None
        if isinstance(event, events.ModelCalled):
            step.cost += event.cost_usd
        elif isinstance(event, events.ActorEnded) and event.actor_id in step.items:
            del step.items[event.actor_id]
            step.ended[event.status] += 1
        if not step.is_large:
            return []
        lines = []
        if problem:
            step.problems += 1
            if step.problems <= _MOST_PROBLEMS:
                lines.append(problem)
        now = datetime.fromisoformat(event.timestamp).timestamp()
        if now - step.counted_at < _COUNT_EVERY:
            step.has_news = True
        else:
            step.counted_at, step.has_news = now, False
            lines.append(_counts_line(step, event))
        return lines


def _subject(event: Event) -> str:
    """A task is about the child that gets it."""
    if isinstance(event, events.MessageSent) and event.kind == "task":
        return event.to
    return event.actor_id


def _problem(step: _Step, event: Event) -> str | None:
    """The line for an item that fails, or for an actor that needs a person."""
    match event:
        case events.ActorEnded(status="failed") if event.actor_id in step.items:
            return f"{event_line(event)} (item: {one_line(step.items[event.actor_id])})"
        case events.ActorWaits() if event.waiting_for in NEEDS_A_PERSON:
            return event_line(event)
    return None
