"""The definition of a run that repeats a failed workflow, with the results that it can keep."""

from msgspec.structs import replace

from agentd.actors.blueprint import Definition, KeptResults
from agentd.errors import AgentdError
from agentd.store import queries
from agentd.store.connection import Connection
from agentd.workflow_replay import replay
from agentd.workflows.progress import Progress


async def retry_definition(
    redis: Connection, run_id: str, root_id: str, cost_limit: float | None
) -> Definition:
    root = await queries.blueprint(redis, root_id)
    status = await queries.run_field(redis, run_id, "status")
    if root.kind != "workflow":
        raise AgentdError(f"{run_id} is a task, with no steps to keep. Run its file again.")
    failed_items = int(await queries.run_field(redis, run_id, "failed_items") or 0)
    if status not in ("failed", "cancelled") and not (status == "completed" and failed_items):
        advice = " Use `agentd resume`." if status == "paused" else ""
        raise AgentdError(
            f"{run_id} is {status}, and retry is for runs or items that failed.{advice}"
        )
    workflows = await replay(redis, root_id)
    progress = workflows[root_id]
    limit = root.capabilities.cost_limit if cost_limit is None else cost_limit
    root = replace(
        root,
        capabilities=replace(root.capabilities, cost_limit=limit),
        task=progress.task,
        context=progress.context,
        workflow=replace(progress.workflow, kept=_kept(progress, workflows)),
    )
    return Definition(root, replace(await queries.setup(redis, run_id), earlier_run=run_id))


def _kept(progress: Progress, workflows: dict[str, Progress]) -> KeptResults:
    unfinished = (
        id for id in progress.retry.workflows if _has_more_to_do(workflows[id], workflows)
    )
    return progress.retry.kept({id: _kept(workflows[id], workflows) for id in unfinished})


def _has_more_to_do(progress: Progress, workflows: dict[str, Progress]) -> bool:
    if progress.failure or progress.failed_items or not progress.finished:
        return True
    return any(_has_more_to_do(workflows[id], workflows) for id in progress.retry.workflows)
