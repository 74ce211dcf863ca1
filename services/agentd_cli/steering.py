"""Reaching the actor that a person wants to act on."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentd.backend import find, open_backend
from agentd.runs import Run
from agentd_cli.output import tell


@asynccontextmanager
async def reach(prefix: str) -> AsyncIterator[tuple[Run, str]]:
    """Gives the run and the actor's id. A run's id stands for its root."""
    async with open_backend(on_notice=tell) as backend:
        run_id, actor_id = await find(backend, prefix)
        run = await Run.open(backend, run_id)
        yield run, actor_id or run.root_id
        if await run.status() == "paused":
            tell(f"To go on: agentd resume {run_id}")
