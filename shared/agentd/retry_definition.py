"""The definition of a run that repeats a failed workflow, with the results that it can keep."""

from msgspec.structs import replace

from agentd.actors.blueprint import Definition, KeptResults
from agentd.errors import AgentdError
from agentd.store import queries
from agentd.store.connection import Connection
from agentd.workflows.progress import Progress


async def retry_definition(
    redis: Connection, run_id: str, root_id: str, cost_limit: float | None
) -> Definition:
    root = await queries.blueprint(redis, root_id)
    status = await queries.run_field(redis, run_id, "status")
    if root.kind != "workflow":
        raise AgentdError(f"{run_id} is a task, with no steps to keep. Run its file again.")
    if status not in ("failed", "cancelled"):
        advice = " Use `agentd resume`." if status == "paused" else ""
        raise AgentdError(f"{run_id} is {status}, and retry is for runs that failed.{advice}")
    progress, kept = await _replay(redis, root_id)
    limit = root.capabilities.cost_limit if cost_limit is None else cost_limit
    root = replace(
        root,
        capabilities=replace(root.capabilities, cost_limit=limit),
        task=progress.task,
        context=progress.context,
        workflow=replace(progress.workflow, kept=kept),
    )
    return Definition(root, await queries.setup(redis, run_id))


async def _replay(redis: Connection, actor_id: str) -> tuple[Progress, KeptResults]:
    progress = Progress()
    for record in await queries.history(redis, actor_id):
        progress.apply(record)
    unfinished = progress.retry.unfinished_workflows
    below = {child_id: (await _replay(redis, child_id))[1] for child_id in unfinished}
    return progress, progress.retry.kept(below)
