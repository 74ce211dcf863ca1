"""What a workflow would cost with all its items, judged by a sample of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

from agentd.actors.events import ActorCreated, Event, ModelCalled
from agentd.workflows.progress import Progress


class Spending:
    """A fold over a run's events."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.usd: dict[str, float] = defaultdict(float)  # of each actor, with its descendants
        self.first_read: dict[str, int] = {}  # the tokens that its first call read from the cache
        parents: dict[str, str | None] = {}
        for event in events:
            if isinstance(event, ActorCreated):
                parents[event.child_id] = event.parent_id
            elif isinstance(event, ModelCalled):
                self.first_read.setdefault(event.actor_id, event.usage.cache_read_input_tokens)
                payer: str | None = event.actor_id
                while payer:
                    self.usd[payer] += event.cost_usd
                    payer = parents[payer]


def projected_usd(actor_id: str, workflows: Mapping[str, Progress], spending: Spending) -> float:
    """What the actor has spent, and what the items that its workflows left out would add."""
    total = spending.usd[actor_id]
    if not (progress := workflows.get(actor_id)):
        return total
    costs: dict[str, dict[int | None, float]] = defaultdict(lambda: defaultdict(float))
    cache_writers = _cache_writers(progress, spending)
    for child_id, job in progress.sampled.items():
        cost = projected_usd(child_id, workflows, spending)
        total += cost - spending.usd[child_id]
        costs[job.stage.step.name][job.index] += cost
    for name, stage in progress.fan_outs.items():
        indices = range(len(stage.items))
        usual = [index for index in indices if (name, index) not in cache_writers] or indices
        if stage.items:
            total += (stage.scale - 1) * len(indices) * fmean(costs[name][i] for i in usual)
    return total


def _cache_writers(progress: Progress, spending: Spending) -> set[tuple[str, int | None]]:
    """The items that paid to cache the prompt which their siblings share. No other will again."""
    reads = [(job, spending.first_read.get(id)) for id, job in progress.sampled.items()]
    sharing = {job.stage.step.name for job, read in reads if read}
    return {
        (job.stage.step.name, job.index)
        for job, read in reads
        if read == 0 and job.stage.step.name in sharing
    }
