"""What a person does on the page. An embedded run that is answered there is worked on there."""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from typing import assert_never

from msgspec import Struct

from agentd.backend import Backend, OnNotice, open_backend
from agentd.errors import AgentdError
from agentd.runs import Run
from agentd_cli.page.view import Id


class _Action(Struct, frozen=True, tag=str.lower, tag_field="action"):
    run: Id


class Decide(_Action, frozen=True):
    actor: Id
    call_id: str
    approved: bool
    always: bool = False
    reason: str = ""


class Answer(_Action, frozen=True):
    actor: Id
    text: str


class Resume(_Action, frozen=True):
    cost_limit: str | None = None


class Cancel(_Action, frozen=True):
    actor: Id | None = None


Action = Decide | Answer | Resume | Cancel


async def _apply(run: Run, action: Action) -> None:
    match action:
        case Decide():
            await run.decide(
                action.actor,
                approved=action.approved,
                reason=action.reason,
                call_id=action.call_id,
                always=action.always,
                by="agentd ui",
            )
        case Answer():
            await run.send(action.text, to=action.actor)
        case Resume():
            await run.resume(action.cost_limit)
        case Cancel():
            await run.cancel(action.actor)
        case _:
            assert_never(action)


class Actions:
    """A run is held open only until it stops again, so that Redis processes do not pile up."""

    def __init__(self, backend: Backend, on_notice: OnNotice) -> None:
        self._backend, self._on_notice = backend, on_notice
        self._working_on: dict[str, tuple[Run, asyncio.Task[None]]] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def perform(self, action: Action) -> None:
        async with self._locks[action.run], AsyncExitStack() as stack:
            if action.run in self._working_on:
                await _apply(self._working_on[action.run][0], action)
                return
            takes_over = self._backend.has_died(action.run)
            opening = open_backend(on_notice=self._on_notice, long_lived=takes_over)
            run = await Run.open(await stack.enter_async_context(opening), action.run)
            await _apply(run, action)
            if takes_over:
                working = asyncio.create_task(self._work_until_stopped(run, stack.pop_all()))
                self._working_on[run.id] = (run, working)

    async def _work_until_stopped(self, run: Run, backend: AsyncExitStack) -> None:
        has_stopped = False
        while not has_stopped:
            try:
                await run.result()
                async with self._locks[run.id]:  # an answer may have come since
                    if has_stopped := await run.status() != "running":
                        await self._let_go(run, backend)
            except AgentdError as error:
                self._on_notice(str(error))
                has_stopped = True
                await self._let_go(run, backend)

    async def _let_go(self, run: Run, backend: AsyncExitStack) -> None:
        try:
            await backend.aclose()
        finally:
            self._working_on.pop(run.id, None)

    async def interrupt_all(self) -> None:
        """Lets the calls under way finish, and leaves the runs for `resume`."""
        for run, _ in (working := list(self._working_on.values())):
            self._on_notice(f"Interrupting {run.id}. To go on: agentd resume {run.id}")
            with suppress(AgentdError):
                await run.interrupt()
        await asyncio.gather(*(task for _, task in working))
