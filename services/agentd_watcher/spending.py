"""What runs have spent, summed by day, by model or by the run's name."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from agentd.actors.events import ActorEnded, Event, ModelCalled, ModelRetried, RunStarted

Grouping = Literal["day", "model", "name"]
_UNKNOWN_MODEL = "unknown"


@dataclass
class Sum:
    run_ids: set[str] = field(default_factory=set)
    model_calls: int = 0
    input_tokens: int = 0  # with those written to and read from the cache
    output_tokens: int = 0
    cost_usd: float = 0.0
    unconfirmed_usd: float = 0.0

    def add(self, event: ModelCalled | ModelRetried | ActorEnded) -> None:
        self.run_ids.add(event.run_id)
        if isinstance(event, ModelCalled):
            self.model_calls += 1
            self.input_tokens += event.usage.prompt_tokens
            self.output_tokens += event.usage.output_tokens
            self.cost_usd += event.cost_usd
        else:
            self.unconfirmed_usd += event.unconfirmed_usd


class Spending:
    def __init__(self, by: Grouping) -> None:
        self._by = by
        self.groups: defaultdict[str, Sum] = defaultdict(Sum)
        self.total = Sum()

    def add_run(self, events: list[Event]) -> None:
        name = next((event.name for event in events if isinstance(event, RunStarted)), "")
        # A lost call names no model, so it counts for the one that has answered its actor.
        models = {e.actor_id: e.model for e in events if isinstance(e, ModelCalled)}
        for event in _spending_events(events):
            if self._by == "day":
                group = event.timestamp[:10]
            elif self._by == "name":
                group = name
            elif isinstance(event, ModelCalled):
                group = event.model
            else:
                group = models.get(event.actor_id, _UNKNOWN_MODEL)
            self.groups[group].add(event)
            self.total.add(event)

    def rows(self) -> list[tuple[str, Sum]]:
        """Days come in order, and anything else with the most costly first."""
        if self._by == "day":
            return sorted(self.groups.items(), key=lambda row: row[0])
        return sorted(self.groups.items(), key=lambda row: (-row[1].cost_usd, row[0]))


def _spending_events(events: list[Event]) -> Iterable[ModelCalled | ModelRetried | ActorEnded]:
    for event in events:
        if isinstance(event, ModelCalled):
            yield event
        if isinstance(event, ModelRetried | ActorEnded) and event.unconfirmed_usd:
            yield event
