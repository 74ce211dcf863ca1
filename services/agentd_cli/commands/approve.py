"""The commands `approve` and `deny`."""

from agentd_cli.output import tell
from agentd_cli.steering import reach


async def decide(
    prefix: str, *, approved: bool, reason: str, call_id: str | None, always: bool = False
) -> int:
    async with reach(prefix) as (run, actor_id):
        await run.decide(actor_id, approved=approved, reason=reason, call_id=call_id, always=always)
        tell(f"{'Approved' if approved else 'Denied'} the call of {actor_id}.")
        if always:
            tell("No other call of that tool will wait in this run.")
    return 0
