"""The private servers that this process has open. Each is opened when one of its runs is needed."""

import asyncio
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agentd.backend import CLOSED, OnNotice
from agentd.errors import AgentdError
from agentd.tools.served_functions import ServedFunctions
from agentd_embedded.run_folder import RunFolder

if TYPE_CHECKING:  # `ls` and `watch` read only files, and this is slow to import
    from agentd_embedded.session import Session


class Sessions:
    def __init__(
        self, stack: AsyncExitStack, functions: ServedFunctions, on_notice: OnNotice
    ) -> None:
        """They stay open as long as `stack` does."""
        self._stack, self._functions, self._on_notice = stack, functions, on_notice
        self._by_server: dict[Path, Session] = {}
        self._by_run: dict[str, Session] = {}
        self._opening = asyncio.Lock()
        self._is_closed = False
        stack.callback(self._close)

    def _close(self) -> None:
        self._is_closed = True
        for session in self._by_server.values():
            session.redis.break_off(AgentdError(CLOSED))

    async def of(self, run_id: str) -> "Session":
        if self._is_closed:
            raise AgentdError(CLOSED)
        if run_id not in self._by_run:
            async with self._opening:
                folder = RunFolder(run_id)
                if (path := folder.server().path) not in self._by_server:
                    opening = self.briefly(folder)
                    self._by_server[path] = await self._stack.enter_async_context(opening)
                self._by_run[run_id] = self._by_server[path]
        return self._by_run[run_id]

    def briefly(self, folder: RunFolder) -> AbstractAsyncContextManager["Session"]:
        """A session that is not kept open."""
        from agentd_embedded.session import Session

        return Session(folder.server(), folder.origin(), self._functions, self._on_notice).open()

    # These pass over a server that has failed, since its own runs report what is wrong with it.

    async def write_events(self) -> None:
        for session in list(self._by_server.values()):
            with suppress(AgentdError):
                await session.write_events()

    async def purge(self) -> None:
        for session in list(self._by_server.values()):
            with suppress(AgentdError):
                await session.purge()

    async def run_of(self, actor_id: str) -> str | None:
        for session in list(self._by_server.values()):
            with suppress(AgentdError):
                if run_id := await session.run_of(actor_id):
                    return run_id
        return None

    async def let_calls_finish(self) -> None:
        await asyncio.gather(*(each.let_calls_finish() for each in self._by_server.values()))
