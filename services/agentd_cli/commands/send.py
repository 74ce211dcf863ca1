"""The command `send`."""

from agentd_cli.output import tell
from agentd_cli.steering import reach


async def send(prefix: str, text: str, *, urgent: bool) -> int:
    async with reach(prefix) as (run, actor_id):
        await run.send(text, to=actor_id, urgent=urgent)
        tell(f"Sent to {actor_id}.")
        if await run.waiting_for(actor_id) == "approval":
            tell(f"It reads that later. First it needs: agentd approve {actor_id}, or agentd deny.")
    return 0
