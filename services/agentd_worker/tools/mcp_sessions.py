"""A worker's MCP sessions. The actors of one run share them, and they end with that run."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

import msgspec

from agentd.errors import AgentdError
from agentd.store import queries
from agentd.store.connection import Connection
from agentd.store.lease import Lease
from agentd.tools.call_context import folder_of
from agentd.tools.host import Host
from agentd_worker.tools.mcp_session import McpSession

IDLE_SECONDS = 600.0  # after which a server is closed
RETRY_SECONDS = 120.0  # for which a server that did not start is left alone, unless it is needed
_CHECK_SECONDS = 0.5
_CLOSE_SECONDS = 5.0


class _Key(NamedTuple):
    run: str
    server: bytes  # all that decides what it is


class McpSessions:
    def __init__(self, redis: Connection, host: Host) -> None:
        self._redis, self._host = redis, host
        self._sessions: dict[_Key, McpSession] = {}
        self._tasks: set[asyncio.Task[None]] = set()  # also of those that are closing
        self._sweeper: asyncio.Task[None] | None = None

    async def get(self, lease: Lease, name: str, *, is_needed: bool) -> McpSession:
        """One that is connected, or else has a `problem`."""
        server, workspace = lease.settings.mcp_servers[name], lease.settings.workspace
        key = _Key(lease.actor.run, msgspec.json.encode([name, server, workspace]))
        session = self._sessions.get(key)
        if not session or (session.is_over and (is_needed or not _is_left_alone(session))):
            session = self._sessions[key] = McpSession(server, folder_of(self._host, workspace))
            self._tasks.add(session.task)
            session.task.add_done_callback(self._tasks.discard)
            self._sweeper = self._sweeper or asyncio.create_task(self._sweep())
        if not session.problem:
            session.used_at = time.monotonic()
        await session.has_tried.wait()
        return session

    async def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
        for session in self._sessions.values():
            session.close()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_CLOSE_SECONDS)

    async def _sweep(self) -> None:
        while self._sessions:
            await asyncio.sleep(_CHECK_SECONDS)
            with suppress(AgentdError):  # the next pass tries again
                ended = await queries.ended_runs(self._redis, [key.run for key in self._sessions])
                for key, session in list(self._sessions.items()):
                    if key.run in ended or time.monotonic() - session.used_at > IDLE_SECONDS:
                        self._sessions.pop(key).close()
        self._sweeper = None


def _is_left_alone(session: McpSession) -> bool:
    return bool(session.problem) and time.monotonic() - session.used_at < RETRY_SECONDS
