"""Python code as the root of a run. Run again under its key, it pays only for what is new."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace as with_options
from pathlib import Path
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from agentd.actors.blueprint import Blueprint, Definition
from agentd.actors.keys import RequestKey, fingerprint, work_of
from agentd.backend import Backend, Placement
from agentd.definitions.load import Options, load
from agentd.errors import AgentdError
from agentd.library.agent import Agent, task_of
from agentd.library.asks import KEPT, Asks
from agentd.library.driver import Driver
from agentd.runs import Run
from agentd.store import queries
from agentd.store.program_session import ProgramSession

T = TypeVar("T")


class Program:
    run: Run[str]

    def __init__(
        self, backend: Backend, run: Run[str], driver: Driver, options: Options, where: Placement
    ) -> None:
        self.run, self._backend, self._driver = run, backend, driver
        self._options, self._host = with_options(options, cost_limit=None), where.host
        self._children = WeakKeyDictionary[Agent[Any], tuple[Blueprint, str]]()

    async def ask(self, agent: Agent[T], input: Any = "") -> T:
        """The agent's result for that input, which is text or anything that converts to JSON.

        It raises `Failed` if the agent does not complete, and `Paused` if the run pauses first.
        """
        if not isinstance(agent, Agent):
            raise AgentdError(f"`ask` takes an agentd.Agent first, not {agent!r}.")
        if agent not in self._children:
            self._backend.functions.add(agent.functions)
            child = agent.as_child(self._options, self._host)
            self._children[agent] = child, work_of(child)
        (child, agent_digest), task = self._children[agent], task_of(input)
        answered = await self._driver.ask(
            fingerprint(agent_digest, task), replace(child, task=task)
        )
        return agent.parse(answered.result, answered.id)

    @classmethod
    @asynccontextmanager
    async def open(
        cls, backend: Backend, key: str, options: Options, placement: Placement
    ) -> AsyncIterator[Self]:
        with_key = with_options(options, keys={"name": key, "tools": []})
        definition = load(Path("program"), with_key, placement.host, f"Run the program {key}.")
        run, is_new = await _find_or_start(backend, key, definition, placement)
        session = ProgramSession(await backend.connection(run.id), run.id)
        if not await session.take_over():
            raise AgentdError(
                f'The program "{key}" is running already, as {run.id}. Wait for it, or use another'
                " key."
            )
        await backend.work_on(run.id)
        limit = None if is_new else definition.root.capabilities.cost_limit
        driver = Driver(run, session, await _read_asks(backend, run), limit)
        driving, has_finished = asyncio.create_task(driver.serve()), False
        try:
            yield cls(backend, run, driver, options, placement)
            has_finished = True
        finally:
            driving.cancel()
            driver.stop(AgentdError("The program has ended. Await each ask inside `async with`."))
            with suppress(AgentdError):  # if it cannot let go, its hold lapses
                if await session.leave(has_finished=has_finished) and has_finished:
                    await run.result()


async def _find_or_start(
    backend: Backend, key: str, definition: Definition, placement: Placement
) -> tuple[Run[str], bool]:
    """The unfinished run with that key, or else a new one with the results of the last."""
    # The results of a script, or of another workspace, are never taken for this program's own.
    is_scripted = definition.setup.script is not None
    place = placement.host and placement.host.embedded and placement.host.root
    name = fingerprint("program", key, is_scripted, place or None, definition.setup.workspace)
    root, finished = replace(definition.root, kind="program"), None
    if earlier_id := await backend.run_with_key(name):
        earlier = await Run.open(backend, earlier_id)
        redis = await backend.connection(earlier_id)
        if await queries.actor_field(redis, earlier.root_id, "state") in ("sleeping", "blocked"):
            return earlier, False
        finished, kept = earlier_id, (await _read_asks(backend, earlier)).kept()
        root = replace(root, context={KEPT: kept})
    request_key = RequestKey(name, name, finished)
    run_id, root_id = await backend.start(replace(definition, root=root), placement, request_key)
    assert root_id
    return Run(backend, run_id, root_id), True


async def _read_asks(backend: Backend, run: Run[str]) -> Asks:
    asks = Asks()
    for record in await queries.history(await backend.connection(run.id), run.root_id):
        asks.apply(record)
    return asks
