"""When a worker takes the private copies of actors, and when it frees their folders."""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from agentd.actors.blueprint import Blueprint, Kind, Settings, Setup
from agentd.changes.copies import branch
from agentd.changes.copies.copies import Copies, Wanted
from agentd.changes.copies.record import BRANCH, WORKSPACE
from agentd.errors import AgentdError, ToolError
from agentd.store import merges
from agentd.store.lease import Lease, LeaseEnded
from agentd.text import well_formed
from agentd.tools.threads import in_a_thread
from agentd_worker.agent import Agent, LatestCreate
from agentd_worker.context import WorkerContext

_SHELVING_INTERVAL = 1.0  # seconds


def _outermost(setup: Setup) -> str:
    """The files of an actor that has no private copy."""
    return BRANCH if setup.branch else WORKSPACE


def _wanted(actor_id: str, kind: Kind, settings: Settings) -> Wanted:
    may_be_overlay = kind in ("agent", "shell")  # a workflow's steps all work in its copy
    return Wanted(actor_id, settings.isolation == "scratch", may_be_overlay)


def _wanted_by(children: Mapping[str, Blueprint]) -> list[Wanted]:
    isolated = ((id, child) for id, child in children.items() if child.settings.isolation)
    return [_wanted(id, child.kind, child.settings) for id, child in isolated]


async def take_copies(lease: Lease, worker: WorkerContext, setup: Setup) -> None:
    """Before a turn: takes the copy of the run's branch and the actor's own, if they are due."""
    actor, copies = lease.actor, worker.toolbox.of_run(lease.actor.run, setup).copies
    merges.use_copy(lease, on_a_branch=bool(setup.branch))
    try:
        if setup.branch and not actor.parent:
            await in_a_thread(partial(branch.begin, copies, setup.branch, setup.earlier_run))
        if actor.copy == actor.id and not copies.has(actor.id):
            own = _wanted(actor.id, actor.kind, lease.settings)
            await in_a_thread(partial(copies.take, [own], actor.parent_copy or _outermost(setup)))
    except (AgentdError, OSError) as error:
        await lease.fail(well_formed(f"its private copy could not be taken: {error}"))
        raise LeaseEnded from None
    if actor.copy == actor.id and time.monotonic() - copies.shelved_at > _SHELVING_INTERVAL:
        await _shelve_ended_copies(copies, worker)


async def take_copies_for_steps(
    lease: Lease, worker: WorkerContext, steps: Mapping[str, Blueprint]
) -> None:
    """All in one go, which is quickest. A step that is left without tries again, and says why."""
    if wanted := _wanted_by(steps):
        setup = await worker.setup(lease.actor.run)
        copies = worker.toolbox.of_run(lease.actor.run, setup).copies
        with suppress(AgentdError, OSError):
            await in_a_thread(partial(copies.take, wanted, lease.actor.copy or _outermost(setup)))


async def take_copy_for_child(parent: Agent, child_id: str, child: Blueprint) -> None:
    """This happens in `create`, so the child's copy has none of its parent's later edits."""
    actor = parent.lease.actor
    if not actor.copy and not child.settings.isolation:
        return
    copies = parent.worker.toolbox.of_run(actor.run, parent.setup).copies
    source = actor.copy or _outermost(parent.setup)
    try:
        if actor.copy == actor.id:  # from now on, others may work or merge in it
            await in_a_thread(lambda: copies[source].make_full())
        if wanted := _wanted_by({child_id: child}):
            await in_a_thread(partial(copies.take, wanted, source, _start_of_the_creates(parent)))
    except (AgentdError, OSError) as error:
        raise ToolError(well_formed(f"No private copy could be taken: {error}")) from None


def _start_of_the_creates(parent: Agent) -> float:
    """Calls of `create` that follow one another, with nothing between, share one walk."""
    length, latest = parent.conversation.length, parent.latest_create
    began = latest.series_began if latest and latest.position == length - 1 else time.monotonic()
    parent.latest_create = LatestCreate(length, began)
    return began


async def free_folders(worker: WorkerContext, run_id: str) -> None:
    """Frees what a run that has stopped no longer needs."""
    copies = worker.toolbox.of_run(run_id, await worker.setup(run_id)).copies
    never_created = await _shelve_ended_copies(copies, worker)
    with suppress(AgentdError, OSError):
        for copy_id in never_created:  # they were refused, or a crash came first
            await in_a_thread(copies[copy_id].delete)
        await in_a_thread(copies.free_layers)


async def _shelve_ended_copies(copies: Copies, worker: WorkerContext) -> list[str]:
    """Gives the copies that have no actor. One that cannot be shelved stays, and loses nothing."""
    copies.shelved_at = time.monotonic()
    if not (with_folders := await in_a_thread(copies.actors_with_folders)):
        return []
    has_ended = await merges.have_ended(worker.redis, with_folders)
    for actor_id in filter(has_ended.get, with_folders):
        with suppress(AgentdError, OSError):
            await in_a_thread(partial(copies.shelve, actor_id))
    return [copy_id for copy_id in with_folders if copy_id not in has_ended]
