"""The commands by which a person acts on a run: `send`, `approve`, `deny` and `cancel`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentd.client import Client
from agentd.store import queries
from agentd_cli.modes import current_mode, find
from agentd_cli.output import tell


@asynccontextmanager
async def _reach(prefix: str) -> AsyncIterator[tuple[Client, str]]:
    """A run's id stands for its root."""
    async with current_mode() as mode:
        run_id, actor_id = await find(mode, prefix)
        async with mode.client(run_id) as client:
            yield client, actor_id or (await client.run(run_id)).root_id
            if await queries.run_field(client.redis, run_id, "status") == "paused":
                tell(f"To go on: agentd resume {run_id}")


async def send(prefix: str, text: str) -> int:
    async with _reach(prefix) as (client, actor_id):
        await client.send(actor_id, text)
        tell(f"Sent to {actor_id}.")
        if await queries.actor_field(client.redis, actor_id, "waiting_for") == "approval":
            tell(f"It reads that later. First it needs: agentd approve {actor_id}, or agentd deny.")
    return 0


async def decide(prefix: str, *, approved: bool, reason: str, call_id: str | None) -> int:
    async with _reach(prefix) as (client, actor_id):
        await client.decide(actor_id, approved=approved, reason=reason, call_id=call_id)
        tell(f"{'Approved' if approved else 'Denied'} the call of {actor_id}.")
    return 0


async def cancel(prefix: str) -> int:
    async with _reach(prefix) as (client, actor_id):
        await client.cancel(actor_id)
        tell(f"Cancelled {actor_id} and its descendants.")
    return 0
