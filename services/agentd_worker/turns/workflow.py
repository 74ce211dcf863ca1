"""The turn of a workflow's root: it reads the results that have come, and launches what is due."""

from agentd.actors.blueprint import TEMPLATE, Blueprint
from agentd.actors.ids import new_id
from agentd.actors.records import Launched
from agentd.store.lease import HoldRequest, Lease
from agentd.store.refusals import IdTaken, Refused
from agentd.text import as_text
from agentd.workflow_replay import project
from agentd.workflows.progress import Progress
from agentd_worker.context import WorkerContext
from agentd_worker.conversation.system_prompt import first_request
from agentd_worker.model.metered_call import Estimate
from agentd_worker.private_copies import take_copies_for_steps
from agentd_worker.turns.saving import write_results

AT_ONCE = 64  # children in one transition, so that Redis is never busy for long


async def take_workflow_turn(lease: Lease, worker: WorkerContext) -> None:
    progress = worker.workflows.take(lease.actor.id)
    if progress is None or progress.length > lease.actor.length:
        progress = Progress()
    failed_before = progress.failed_items
    for record in await lease.history(progress.length):
        progress.apply(record)
    # A nested workflow's items count only if it completes. Otherwise it is itself what has failed.
    if not lease.actor.parent and progress.failed_items > failed_before:
        lease.report_items(progress.failed_items)
    if progress.saves:
        await _save(lease, worker, progress)
    elif progress.failure:
        reason, said = progress.failure
        await lease.fail(reason, as_text(said))
    elif progress.finished:
        await _complete(lease, progress)
    else:
        try:
            await _launch(lease, worker, progress)
        except Refused as refusal:
            await lease.fail(str(refusal))
        else:
            worker.workflows.keep(lease.actor.id, progress)


async def _save(lease: Lease, worker: WorkerContext, progress: Progress) -> None:
    """The next turn follows at once, and finds in the history that the file has been written."""
    if failure := await write_results(lease, worker, next(iter(progress.saves.values()))):
        await lease.fail(failure)
        return
    await lease.launch({}, Launched({}), more=True)
    worker.workflows.keep(lease.actor.id, progress)


async def _complete(lease: Lease, progress: Progress) -> None:
    actor = lease.actor
    if progress.workflow.sample and not actor.parent:
        projected = await project(lease.redis, actor.run, actor.id, progress)
        lease.report_items(progress.failed_items, projected)
    elif progress.failed_items:
        lease.report_items(progress.failed_items)
    await lease.answer(progress.result, as_json=not isinstance(progress.result, str))


async def _launch(lease: Lease, worker: WorkerContext, progress: Progress) -> None:
    due = {
        key: (child, await _first_hold(worker, lease.actor.run, child))
        for key, child in progress.children(AT_ONCE)
    }
    while True:
        record = Launched({new_id(child.name): key for key, (child, _) in due.items()})
        children = {child_id: due[key] for child_id, key in record.jobs.items()}
        await take_copies_for_steps(
            lease, worker, {id: due[key][0] for id, key in record.jobs.items()}
        )
        try:
            unlaunched = len(progress.ready) - len(children)
            await lease.launch(children, record, more=unlaunched > 0, unlaunched=unlaunched)
        except IdTaken:
            continue
        if children:
            progress.apply(record)
        return


async def _first_hold(worker: WorkerContext, run_id: str, child: Blueprint) -> HoldRequest | None:
    """Works out the first call's hold, so that `take` can reserve it without another round trip."""
    if (
        child.kind != "agent"
        or child.settings.batch
        or child.settings.mcp_servers
        or child.settings.functions
        or TEMPLATE in child.context
    ):
        return None
    size, shared_prefix = await first_request(worker, run_id, child)
    estimate = Estimate(size, size, child.settings.max_tokens, shared_prefix)
    return estimate.hold_request(child.settings.model)
