"""The commands `approve` and `deny`."""

from agentd_cli.output import tell
from agentd_cli.steering import reach


async def decide(prefix: str, *, approved: bool, reason: str, call_id: str | None) -> int:
    async with reach(prefix) as (run, actor_id):
        await run.decide(actor_id, approved=approved, reason=reason, call_id=call_id)
        tell(f"{'Approved' if approved else 'Denied'} the call of {actor_id}.")
    return 0
