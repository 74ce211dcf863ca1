"""Where runs live: in a cluster, or embedded on this machine. Nothing else asks which it is."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from agentd import environment
from agentd.actors.blueprint import Definition
from agentd.actors.events import Event, RunStarted
from agentd.actors.keys import RequestKey
from agentd.errors import AgentdError
from agentd.tools.host import Host
from agentd.tools.served_functions import ServedFunctions

if TYPE_CHECKING:  # `ls` and `watch` do without the Redis client, which is slow to import
    from agentd.store.connection import Connection

EventReader = Callable[[], Awaitable[list[Event]]]  # gives those that have come since the last call
OnNotice = Callable[[str], object]
CLOSED = "The client is closed. Use it, and its runs, only inside its `async with`."


class Target(NamedTuple):
    run_id: str
    actor_id: str | None = None


class RunEnds(NamedTuple):
    first: RunStarted
    last: Event


class Placement(NamedTuple):
    """Where a run does its work."""

    host: Host | None  # None if no worker is alive to say
    workspace: str | None  # the one that the user asked for, relative to the host's root
    home: Path  # where its events are written


class Backend(Protocol):
    has_standing_workers: bool  # if not, a run moves only while a client works on it
    saved_work_folder: Path
    functions: ServedFunctions  # this process serves their calls, for every run that it can reach

    async def place(self, workspace: str | None, *, unsandboxed: bool = False) -> Placement:
        """Where a new run would work."""

    async def placement_of(self, run_id: str) -> Placement: ...

    async def start(
        self, definition: Definition, placement: Placement, key: RequestKey | None = None
    ) -> Target:
        """Starts a run and has it worked on, unless `key` names one. Gives it with its root."""

    async def run_with_key(self, name: str) -> str | None: ...

    async def connection(self, run_id: str) -> "Connection":
        """To the Redis that has the run, for as long as this backend is open."""

    async def work_on(self, run_id: str) -> None:
        """Sees to it that an existing run is worked on."""

    async def take_up(self, run_id: str) -> bool:
        """The run is about to be answered, or was opened by its key. Gives whether it can go on."""

    async def abandon_calls(self, run_id: str) -> None:
        """Gives up the calls under way, if they are this process's own."""

    async def remove(self, run_id: str) -> Path:
        """Deletes what is stored of a finished run. Gives the folder that its events went to."""

    async def runs(self) -> list[RunEnds]: ...

    async def matches(self, prefix: str) -> list[Target]:
        """The runs and actors whose id begins so."""

    def event_reader(self, run_id: str) -> EventReader: ...

    def has_died(self, run_id: str) -> bool:
        """Whether nothing is working on it, though it may not have stopped."""

    def is_stored(self, run_id: str) -> bool:
        """Whether more than its events is left."""


def open_backend(
    url: str | None = None, on_notice: OnNotice = lambda _: None, *, long_lived: bool = False
) -> AbstractAsyncContextManager[Backend]:
    """The cluster at `url` or at AGENTD_REDIS_URL, and with neither, embedded mode.

    There, a `long_lived` client works on every run that it answers, and its runs share a server.
    """
    if url := url or environment.redis_url():
        from agentd.cluster import Cluster

        return Cluster.open(url, on_notice)
    from agentd_embedded.runtime import Embedded  # the one place where the library needs services

    return Embedded.open(on_notice, long_lived=long_lived)


def require_workspace(folder: Path) -> None:
    if not folder.is_dir():
        raise AgentdError(f"The run's workspace, {folder}, has gone. Put it back to go on.")


async def find(backend: Backend, prefix: str) -> Target:
    """The one run or actor whose id begins so. `last` is the newest run."""
    prefix = prefix.strip().lower()
    if prefix == "last":
        if not (starts := [ends.first for ends in await backend.runs()]):
            raise AgentdError("There are no runs here yet. Start one with `agentd run FILE`.")
        return Target(max(starts, key=lambda start: start.timestamp).run_id)
    is_well_formed = prefix.isascii() and prefix.replace("-", "").isalnum()
    found = await backend.matches(prefix) if is_well_formed else []
    found = [target for target in found if (target.actor_id or target.run_id) == prefix] or found
    if len(found) == 1:
        return found[0]
    if not found:
        raise AgentdError(f'No run or actor begins with "{prefix}". `agentd ls` lists the runs.')
    names = ", ".join(target.actor_id or target.run_id for target in found[:5])
    more = " and more" if len(found) > 5 else ""
    raise AgentdError(f'"{prefix}" could be {names}{more}. Type more of it.')
