"""When a worker takes the private copies of actors, and when it frees their folders."""

from contextlib import suppress
from functools import partial

from agentd.actors.blueprint import Blueprint, Setup
from agentd.changes.copies import branch
from agentd.changes.copies.record import BRANCH, WORKSPACE
from agentd.errors import AgentdError, ToolError
from agentd.store import merges
from agentd.store.lease import Lease, LeaseEnded
from agentd.text import well_formed
from agentd.tools.threads import in_a_thread
from agentd_worker.agent import Agent
from agentd_worker.context import WorkerContext


def _outermost(setup: Setup) -> str:
    """The files of an actor that has no private copy."""
    return BRANCH if setup.branch else WORKSPACE


async def take_copies(lease: Lease, worker: WorkerContext, setup: Setup) -> None:
    """Before a turn: takes the copy of the run's branch and the actor's own, if they are due."""
    actor, copies = lease.actor, worker.toolbox.of_run(lease.actor.run, setup).copies
    merges.use_copy(lease, on_a_branch=bool(setup.branch))
    try:
        if setup.branch and not actor.parent:
            await in_a_thread(partial(branch.begin, copies, setup.branch, setup.earlier_run))
        if actor.copy == actor.id:
            parent, is_scratch = actor.parent_copy, lease.settings.isolation == "scratch"
            await in_a_thread(
                lambda: copies.take(actor.id, parent or _outermost(setup), is_scratch=is_scratch)
            )
    except (AgentdError, OSError) as error:
        await lease.fail(well_formed(f"its private copy could not be taken: {error}"))
        raise LeaseEnded from None
    if actor.copy == actor.id:
        await shelve_ended_copies(worker, actor.run)


async def take_copy_for_child(parent: Agent, child_id: str, child: Blueprint) -> None:
    """This happens in `create`, so the child's copy has none of its parent's later edits."""
    if not child.settings.isolation:
        return
    actor = parent.lease.actor
    copies = parent.worker.toolbox.of_run(actor.run, parent.setup).copies
    source = actor.copy or _outermost(parent.setup)
    is_scratch = child.settings.isolation == "scratch"
    try:
        await in_a_thread(lambda: copies.take(child_id, source, is_scratch=is_scratch))
    except (AgentdError, OSError) as error:
        raise ToolError(well_formed(f"No private copy could be taken: {error}")) from None


async def shelve_ended_copies(worker: WorkerContext, run_id: str) -> None:
    """A folder that cannot be shelved stays until the run is deleted, and loses nothing."""
    copies = worker.toolbox.of_run(run_id, await worker.setup(run_id)).copies
    if with_folders := await in_a_thread(copies.actors_with_folders):
        for actor_id in await merges.those_that_have_ended(worker.redis, with_folders):
            with suppress(AgentdError, OSError):
                await in_a_thread(partial(copies.shelve, actor_id))
