"""The runs that are being looked at, each folded once for all the tabs that show it."""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentd.backend import Backend
from agentd_watcher.live_tails import Listener
from agentd_watcher.tree import Tree

_MOST_IDLE_ACTORS = 100_000  # in the trees of the runs that no tab has open
_LAST_EVENTS = 3.0  # seconds that a process which leaves a run has to write its last events


class _Followed:
    def __init__(self, backend: Backend, run_id: str) -> None:
        self.tree, self.read = Tree(run_id), backend.event_reader(run_id)
        self.listener, self.lock = Listener(self.tree.tails), asyncio.Lock()
        self.abandoned_after = 0.0


class Board:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._runs = OrderedDict[str, _Followed]()  # the one that was last asked for comes last
        self._viewers: Counter[str] = Counter()

    async def tree(self, run_id: str) -> Tree:
        """The run as it stands now."""
        if run_id not in self._runs:
            self._make_room()
            self._runs[run_id] = _Followed(self.backend, run_id)
        self._runs.move_to_end(run_id)
        # A tab that closes must not interrupt a read, whose events would then be lost to all.
        return await asyncio.shield(self._catch_up(self._runs[run_id]))

    async def _catch_up(self, followed: _Followed) -> Tree:
        tree = followed.tree
        async with followed.lock:
            has_died = self.backend.has_died(tree.run_id)  # first, so that no last event is missed
            for event in await followed.read():
                tree.apply(event)
            if not has_died:
                followed.abandoned_after = time.monotonic() + _LAST_EVENTS
            tree.abandoned = time.monotonic() > followed.abandoned_after
            is_watched = self._viewers[tree.run_id] > 0 and not has_died
            await followed.listener.follow(is_running=is_watched and tree.status == "running")
        return tree

    @asynccontextmanager
    async def viewing(self, run_id: str) -> AsyncIterator[None]:
        """For as long as a tab shows the run, its live text is listened to."""
        self._viewers[run_id] += 1
        try:
            yield
        finally:
            self._viewers -= Counter([run_id])
            if run_id in self._runs and not self._viewers[run_id]:
                await self._runs[run_id].listener.close()

    def _make_room(self) -> None:
        idle = [run_id for run_id in self._runs if not self._viewers[run_id]]
        actors = sum(len(self._runs[run_id].tree.nodes) for run_id in idle)
        for run_id in idle:
            if actors <= _MOST_IDLE_ACTORS:
                return
            actors -= len(self._runs.pop(run_id).tree.nodes)
