"""A step that has begun: its items, their jobs, and how each has ended."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentd.actors.blueprint import Blueprint, Step
from agentd.actors.limits import MAX_GATHERED
from agentd.text import as_text
from agentd.workflows.expressions import mentions


class Ending(NamedTuple):
    """Of a step, or of one of its items."""

    status: str
    result: Any = None
    reason: str | None = None

    @property
    def has_failed(self) -> bool:
        return self.status not in ("completed", "skipped")


UNFINISHED = Ending("cancelled", reason="the workflow stopped before this item had ended")


@dataclass
class Stage:
    """A step without `for_each` has a single item."""

    step: Step
    context: dict[str, Any]
    items: list[Any]
    path: str | None = None  # of its `save`
    scale: float = 1.0  # how many items the step would have for each of these, but for a sample
    source: "Stage | None" = None  # the earlier `for_each` whose results these items are
    endings: dict[int, Ending] = field(default_factory=dict)
    begun: int = 0
    size: int = 0  # of the results so far

    @property
    def has_ended(self) -> bool:
        return len(self.endings) == len(self.items)

    @property
    def has_room(self) -> bool:
        """For another item to begin."""
        running = self.begun - len(self.endings)
        return self.begun < len(self.items) and running < self.step.max_parallel

    @property
    def is_too_large(self) -> bool:
        return self.size > MAX_GATHERED

    def fan_out(self, earlier: Iterable["Stage"], sample: int | None) -> None:
        """Cuts the items down to the sample. Those that come from a sample stand for more too."""
        for stage in earlier:
            if stage.has_ended and mentions(self.step.for_each, "steps", stage.step.name):
                self.scale = max(self.scale, stage.scale)
                self.source = stage if self.items == stage.results() else self.source
        if sample and len(self.items) > sample:
            self.scale *= len(self.items) / sample
            self.items = self.items[:sample]

    def end_item(self, index: int, ending: Ending) -> None:
        self.endings[index] = ending
        if self.step.for_each is not None and not ending.has_failed:
            self.size += len(as_text(ending.result))

    def result(self) -> Any:
        if self.is_too_large:
            return f"The results of {len(self.items):,} items are in {self.path}."
        return self.endings[0].result if self.step.for_each is None else self.results()

    def results(self) -> list[Any]:
        """As expressions see them: a failed item keeps its place with its status and reason."""
        endings = (self.endings[index] for index in range(len(self.items)))
        return [_failure(ending) if ending.has_failed else ending.result for ending in endings]

    def results_beside_items(self) -> list[dict[str, Any]]:
        """As a later step's actor sees them."""
        pairs = ((item, self.endings[index]) for index, item in enumerate(self.items))
        return [
            {"item": item} | (_failure(ending) if ending.has_failed else {"result": ending.result})
            for item, ending in pairs
            if ending.status != "skipped"
        ]

    def rows(self) -> list[dict[str, Any]]:
        """As a file has them: one for each item, also for those that have not ended."""
        pairs = ((item, self.endings.get(i, UNFINISHED)) for i, item in enumerate(self.items))
        return [
            {
                "item": item,
                "status": ending.status,
                "result": None if ending.has_failed else ending.result,
                "reason": ending.reason,
            }
            for item, ending in pairs
        ]

    def context_of(self, index: int | None) -> dict[str, Any]:
        if index is None:
            return self.context
        source = self.source
        origin = {f"item of {source.step.name}": source.items[index]} if source else {}
        return self.context | origin | {"item": self.items[index]}


def _failure(ending: Ending) -> dict[str, Any]:
    return {"status": ending.status, "reason": ending.reason}


@dataclass
class Job:
    """One item of a step, through all its rounds and tries."""

    stage: Stage = field(repr=False)
    index: int | None
    first: Blueprint | None = None  # as it was first asked
    child: Blueprint | None = None  # as it is asked now
    round: int = 1
    failures: int = 0

    @property
    def key(self) -> str:
        return f"{self.stage.step.name}/{self.index}/{self.round}/{self.failures}"
