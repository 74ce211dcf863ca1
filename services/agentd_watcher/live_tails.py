"""The ends of the replies and of the output that a run's actors are writing at this moment."""

import asyncio
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from agentd.backend import open_backend
from agentd.errors import AgentdError
from agentd_watcher.node import Node, Phase

if TYPE_CHECKING:
    from agentd.store.connection import Connection

_FRESH_FOR = 2.0  # seconds; what is still being written is published again long before that


class _Heard(NamedTuple):
    text: str
    phase: Phase
    when: float


class LiveTails:
    """Workers publish these only while somebody listens, so listen only while a person looks."""

    def __init__(self, run_id: str, nodes: dict[str, Node]) -> None:
        self._run_id, self._nodes = run_id, nodes
        self._heard: dict[str, _Heard] = {}

    def of(self, node: Node) -> str:
        """Nothing, once the actor has gone on to something else."""
        heard = self._heard.get(node.id)
        if not heard or heard.phase is not node.phases[-1] or node.ended:
            return ""
        return heard.text if time.monotonic() - heard.when < _FRESH_FOR else ""

    async def listen_on(self, redis: "Connection") -> None:
        """Goes on until it is cancelled."""
        from agentd.store import live_channel  # `ls` does without the slow Redis client

        await live_channel.listen(redis, self._run_id, self._hear)

    async def listen(self) -> None:
        """The same on a connection of its own. Cancel it when the run stops, to let go of that."""
        with suppress(AgentdError):  # the view is whole without these
            async with open_backend() as backend:
                if not backend.has_died(self._run_id):
                    await self.listen_on(await backend.connection(self._run_id))

    def _hear(self, tails: dict[str, str]) -> None:
        now = time.monotonic()
        for actor_id, text in tails.items():
            if node := self._nodes.get(actor_id):
                self._heard[actor_id] = _Heard(text, node.phases[-1], now)


class Listener:
    """Keeps `LiveTails.listen` going for as long as it is told that the run is running."""

    def __init__(self, tails: LiveTails) -> None:
        self._tails = tails
        self._task: asyncio.Task[None] | None = None

    async def follow(self, *, is_running: bool) -> None:
        if is_running and not self._task:
            self._task = asyncio.create_task(self._tails.listen())
        elif not is_running:
            await self.close()

    async def close(self) -> None:
        if task := self._task:
            self._task = None
            task.cancel()
            await asyncio.wait([task])
