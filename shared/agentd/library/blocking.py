"""`agentd.run`: one run from start to end, for code that is not async."""

import asyncio
from pathlib import Path
from typing import Any, TypeVar, Unpack, overload

import uvloop

from agentd.actors.outcome import Outcome
from agentd.client import Client, SubmitOptions
from agentd.errors import AgentdError
from agentd.library.agent import Agent

T = TypeVar("T")


@overload
def run(what: Agent[T], /, input: Any = "", **options: Unpack[SubmitOptions]) -> Outcome[T]: ...


@overload
def run(
    what: str | Path | None = None, /, input: Any = "", **options: Unpack[SubmitOptions]
) -> Outcome[Any]: ...


def run(
    what: Agent[Any] | str | Path | None = None,
    /,
    input: Any = "",
    **options: Unpack[SubmitOptions],
) -> Outcome[Any]:
    """Runs an agent or a file until it has finished or paused. It takes `submit`'s options."""

    async def submit_and_wait() -> Outcome[Any]:
        async with Client.connect() as client:
            return await (await client.submit(what, input, **options)).result()

    if _is_in_an_event_loop():
        raise AgentdError(
            "`agentd.run` blocks, so it cannot be used in async code or in a notebook. Write:\n"
            "    async with agentd.Client.connect() as client:\n"
            "        run = await client.submit(agent, input)\n"
            "        outcome = await run.result()"
        )
    return uvloop.run(submit_and_wait())


def _is_in_an_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
