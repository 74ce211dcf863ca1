"""The command `cancel`."""

from agentd_cli.output import tell
from agentd_cli.steering import reach


async def cancel(prefix: str) -> int:
    async with reach(prefix) as (run, actor_id):
        await run.cancel(actor_id)
        tell(f"Cancelled {actor_id} and its descendants.")
    return 0
