"""A stored workflow and those nested in it, each brought to where it stands."""

from agentd.actors.events import Event
from agentd.store import queries
from agentd.store.connection import Connection
from agentd.workflows.progress import Progress
from agentd.workflows.projection import Spending, projected_usd


async def replay(redis: Connection, actor_id: str) -> dict[str, Progress]:
    """By the id of each workflow's actor."""
    progress = Progress()
    for record in await queries.history(redis, actor_id):
        progress.apply(record)
    return {actor_id: progress} | await _nested(redis, progress)


async def _nested(redis: Connection, progress: Progress) -> dict[str, Progress]:
    found: dict[str, Progress] = {}
    for child_id in progress.retry.workflows:
        found |= await replay(redis, child_id)
    return found


async def project(redis: Connection, run_id: str, root_id: str, progress: Progress) -> float:
    """What a run that was a sample would cost with all its items."""
    events: list[Event] = []
    while page := await queries.events(redis, run_id, events[-1].seq if events else 0):
        events += page
    workflows = {root_id: progress} | await _nested(redis, progress)
    return round(projected_usd(root_id, workflows, Spending(events)), 6)
