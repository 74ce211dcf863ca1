"""The loop behind a program: it launches the children of new asks, and hands out their results."""

import asyncio
from collections import deque
from typing import NamedTuple

from agentd.actors.blueprint import Blueprint
from agentd.actors.ids import new_id
from agentd.actors.records import Launched
from agentd.errors import Paused
from agentd.library.asks import Asks, Child
from agentd.runs import Run
from agentd.store import queries
from agentd.store.followers import wait_for_event
from agentd.store.program_session import ProgramSession, Standing
from agentd.store.refusals import IdTaken

_AT_ONCE = 64  # children in one transition, so that Redis is never busy for long
_RENEWAL = 1.0
_PAUSE_PER_ASK, _LONGEST_PAUSE = 0.001, 0.025  # seconds for which results pile up


class _Ask(NamedTuple):
    digest: str
    child: Blueprint
    answer: asyncio.Future[Child]


class Driver:
    def __init__(
        self, run: Run, session: ProgramSession, asks: Asks, resume_under: float | None
    ) -> None:
        """A run that was taken over is resumed at the first ask, under that cost limit."""
        self._run, self._session, self._asks = run, session, asks
        self._resume_under = resume_under
        self._new: deque[_Ask] = deque()  # those that have no child yet
        self._unanswered: set[asyncio.Future[Child]] = set()
        self._has_new_asks = asyncio.Event()
        self._error: Exception | None = None

    def ask(self, digest: str, child: Blueprint) -> asyncio.Future[Child]:
        if self._error:
            raise self._error
        answer: asyncio.Future[Child] = asyncio.get_running_loop().create_future()
        self._unanswered.add(answer)
        answer.add_done_callback(self._unanswered.remove)
        self._new.append(_Ask(digest, child, answer))
        self._has_new_asks.set()
        return answer

    async def serve(self) -> None:
        try:
            while True:
                self._has_new_asks.clear()
                if self._new and self._resume_under is not None:
                    await self._resume(self._resume_under)
                standing = await self._launch(self._next_unmatched(_AT_ONCE))
                if standing.is_paused and not self._new:
                    await self._report_pause()
                if not self._new:
                    await self._wait_for_news(standing.seq)
        except Exception as error:
            self.stop(error)

    def stop(self, error: Exception) -> None:
        """Every ask raises this error, from now on too."""
        self._error = self._error or error
        self._fail_unanswered(self._error)

    def _fail_unanswered(self, error: Exception) -> None:
        for answer in self._unanswered:
            if not answer.done():
                answer.set_exception(error)

    def _next_unmatched(self, most: int) -> list[_Ask]:
        """Takes new asks until it has that many which need a new child."""
        unmatched: list[_Ask] = []
        while self._new and len(unmatched) < most:
            ask = self._new.popleft()
            if not self._asks.match(ask.digest, ask.answer):
                unmatched.append(ask)
        return unmatched

    async def _resume(self, cost_limit: float) -> None:
        """Waits for the first asks, so that children from before an edit are not begun in vain."""
        self._resume_under = None
        self._new.extend(self._next_unmatched(len(self._new)))
        self._apply(await self._session.drive({}, Launched({}), self._asks.unwanted()))
        await self._run.resume(cost_limit)

    async def _launch(self, asks: list[_Ask]) -> Standing:
        while True:
            by_id = {new_id(ask.child.name): ask for ask in asks}
            launched = Launched({id: ask.digest for id, ask in by_id.items()})
            children = {id: ask.child for id, ask in by_id.items()}
            try:
                standing = await self._session.drive(children, launched)
            except IdTaken:
                continue
            self._asks.apply(launched)
            for ask in asks:
                self._asks.match(ask.digest, ask.answer)
            self._apply(standing)
            return standing

    def _apply(self, standing: Standing) -> None:
        for record in standing.records:
            self._asks.apply(record)

    async def _report_pause(self) -> None:
        stop, _ = await queries.stop_and_seq(self._session.redis, self._run.id)
        if stop and not self._new:
            self._fail_unanswered(Paused(self._run.id, stop.reason or "paused"))

    async def _wait_for_news(self, seq: int) -> None:
        async def events() -> None:
            await wait_for_event(self._session.redis, self._run.id, seq)
            await asyncio.sleep(min(_PAUSE_PER_ASK * len(self._unanswered), _LONGEST_PAUSE))

        news = [asyncio.create_task(events()), asyncio.create_task(self._has_new_asks.wait())]
        try:
            await asyncio.wait(news, timeout=_RENEWAL, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in news:
                task.cancel()
