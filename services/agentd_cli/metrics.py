"""A service's `/metrics`, in Prometheus's text format."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from agentd import environment
from agentd.actors.money import NANO
from agentd.errors import AgentdError
from agentd.store import queries
from agentd.store.census import take_census
from agentd.store.connection import Connection
from agentd_watcher import jsonl
from agentd_watcher.node import NEEDS_A_PERSON
from agentd_worker.tally import Tally

_PATIENCE = 5.0  # seconds for Redis; after that, only the service's own figures are given


class _Figures(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


async def render(tally: Tally | None) -> bytes:
    """Redis is asked on a connection of its own, so a large count delays no other request."""
    families = list(_of_the_worker(tally)) if tally else []
    is_up = False
    with suppress(TimeoutError, AgentdError):
        url = environment.cluster_url("/metrics")
        async with asyncio.timeout(_PATIENCE), Connection.open(url, patience=0) as redis:
            families += await _of_the_cluster(redis)
        is_up = True
    families.append(GaugeMetricFamily("agentd_redis_up", "Whether Redis answered.", int(is_up)))
    return generate_latest(_Figures(families))


def _by(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, float]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family


def _of_the_worker(tally: Tally) -> Iterator[Metric]:
    def counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
        return CounterMetricFamily(f"agentd_{name}", meaning, labels=labels)

    dollars = {model: nanos / NANO for model, nanos in tally.nano_dollars.items()}
    yield _by(counter("model_calls", "Calls that brought a reply.", "model"), tally.calls)
    yield _by(counter("cost_dollars", "What those calls cost.", "model"), dollars)
    yield _by(counter("model_faults", "Calls that brought no reply.", "kind"), tally.faults)
    tokens = counter("tokens", "Tokens of the calls that brought a reply.", "model", "kind")
    for labels, number in tally.tokens.items():
        tokens.add_metric(labels, number)
    yield tokens


async def _of_the_cluster(redis: Connection) -> list[Metric]:
    census, lag = await take_census(redis), await _watcher_lag(redis)
    runs = GaugeMetricFamily("agentd_runs", "Unfinished runs.", labels=["status"])
    actors = GaugeMetricFamily("agentd_actors", "Live actors.", labels=["waiting_for"])
    always_listed = dict.fromkeys(("nothing", "worker", *NEEDS_A_PERSON), 0)
    return [
        _by(runs, {"running": 0, "paused": 0, **census.runs}),
        _by(actors, {**always_listed, **census.actors}),
        GaugeMetricFamily("agentd_backlog", "Actors that a worker could take.", census.backlog),
        GaugeMetricFamily("agentd_watcher_lag_seconds", "Age of the oldest unwritten event.", lag),
    ]


async def _watcher_lag(redis: Connection) -> float:
    """Every service can tell, since all see the watcher's files. So it shows a watcher's death."""
    oldest = now = datetime.now(UTC)
    for run_id in await queries.unmirrored_runs(redis):
        written = 0
        with suppress(OSError, AgentdError, IndexError):
            written = jsonl.first_and_last(jsonl.events_file(environment.home(), run_id))[-1].seq
        for event in (await queries.events(redis, run_id, written))[:1]:
            oldest = min(oldest, datetime.fromisoformat(event.timestamp))
    return (now - oldest).total_seconds()
