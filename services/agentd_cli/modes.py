"""Where runs are found: in a cluster's Redis, or in JSONL files and the state folder."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING, NamedTuple, Protocol

from agentd import environment
from agentd.actors.events import Event
from agentd.errors import AgentdError
from agentd_watcher.tree import Tree

if TYPE_CHECKING:
    from agentd.client import Client

Reader = Callable[[], Awaitable[list[Event]]]  # all the events that have come since the last call


class Target(NamedTuple):
    run_id: str
    actor_id: str | None = None


class Mode(Protocol):
    embedded: bool

    async def runs(self) -> list[list[Event]]:
        """The first and the last event of each."""

    async def matches(self, prefix: str) -> list[Target]: ...

    def reader(self, run_id: str) -> Reader: ...

    def has_died(self, run_id: str) -> bool:
        """Whether nothing is working on it, though it may not have stopped."""

    def is_stored(self, run_id: str) -> bool: ...

    def client(self, run_id: str) -> "AbstractAsyncContextManager[Client]": ...


@asynccontextmanager
async def current_mode() -> AsyncIterator[Mode]:
    if url := environment.redis_url():
        from agentd_cli.cluster import Cluster, connect

        async with connect(url) as client:
            yield Cluster(client)
    else:
        from agentd_cli.embedded import Embedded

        yield Embedded()


async def find(mode: Mode, prefix: str) -> Target:
    prefix = prefix.strip().lower()
    wellformed = prefix.isascii() and prefix.replace("-", "").isalnum()
    found = await mode.matches(prefix) if wellformed else []
    found = [t for t in found if (t.actor_id or t.run_id) == prefix] or found
    if len(found) == 1:
        return found[0]
    if not found:
        raise AgentdError(f'No run or actor begins with "{prefix}". `agentd ls` lists the runs.')
    names = ", ".join(target.actor_id or target.run_id for target in found[:5])
    raise AgentdError(
        f'"{prefix}" could be {names}{" and more" * (len(found) > 5)}. Type more of it.'
    )


def fold(run_id: str, events: Iterable[Event]) -> Tree:
    tree = Tree(run_id)
    for event in events:
        tree.apply(event)
    return tree
