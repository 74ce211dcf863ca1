"""The command `watch`."""

import asyncio
import sys

import msgspec

from agentd.actors.events import Event, RunCompleted, RunStopped
from agentd.backend import Backend, RunEnds, Target, find, open_backend
from agentd.errors import AgentdError
from agentd_cli.output import EXIT_CODES, emit, is_terminal, prepare_for_long_work, tell
from agentd_watcher.live_tails import Listener
from agentd_watcher.node import Node
from agentd_watcher.tree import Tree
from agentd_watcher.views.dashboard import draw
from agentd_watcher.views.event_log import EventLog
from agentd_watcher.views.lines import event_line, next_steps
from agentd_watcher.views.styled_text import as_plain

FRAME = 0.25
PLAIN_SIZE = (120, 100)
_MOST_LISTENERS = 10  # no more runs than this fit on a screen


class _Watched:
    def __init__(self, backend: Backend, target: Target) -> None:
        self.target, self.read = target, backend.event_reader(target.run_id)
        self.tree = Tree(target.run_id)
        self.listener = Listener(self.tree.tails)

    @property
    def top(self) -> Node | None:
        return self.tree.nodes.get(self.target.actor_id) if self.target.actor_id else self.tree.root

    @property
    def status(self) -> str:
        if self.target.actor_id and self.top and not self.top.live:
            return self.top.state
        return self.tree.status

    async def advance(self, backend: Backend) -> list[Event]:
        """The new events that concern what is watched."""
        died = backend.has_died(self.target.run_id)  # asked first, so that no last event is missed
        shown = []
        for event in await self.read():
            self.tree.apply(event)
            if not self.target.actor_id or (self.top and self.tree.concerns(event, self.top)):
                shown.append(event)
        self.tree.abandoned = died
        return shown


async def _targets(backend: Backend, prefix: str | None) -> list[Target]:
    if prefix is not None:
        return [await find(backend, prefix)]
    runs = sorted(await backend.runs(), key=lambda ends: ends.first.timestamp)
    if not runs:
        raise AgentdError("There are no runs here yet. Start one with `agentd run FILE`.")
    unfinished = [ends for ends in runs if not isinstance(ends.last, RunCompleted)]
    # Those that move come first, so that old paused runs do not push them off the screen.
    unfinished.sort(key=lambda ends: _stands_still(backend, ends))
    return [Target(ends.first.run_id) for ends in unfinished or runs[-1:]]


def _stands_still(backend: Backend, ends: RunEnds) -> bool:
    return isinstance(ends.last, RunStopped) or backend.has_died(ends.first.run_id)


async def watch(prefix: str | None, *, plain: bool, as_json: bool) -> int:
    screen = None
    if not plain and not as_json and is_terminal(sys.stdout):
        from agentd_watcher.views.screen import Screen

        screen = Screen(sys.stdout)
    async with open_backend(on_notice=tell) as backend:
        watched = [_Watched(backend, target) for target in await _targets(backend, prefix)]
        log = None if plain else EventLog()
        deciding: list[_Watched] = []  # those whose end gives the exit code
        try:
            while True:
                for each in watched:
                    events = await each.advance(backend)
                    if not screen:
                        _print(events, log, as_json=as_json)
                if not deciding:
                    deciding = [each for each in watched if each.status == "running"] or watched
                    prepare_for_long_work()
                if all(each.status != "running" for each in watched):
                    break
                if screen:
                    screen.show(screen.picture([(each.tree, each.top) for each in watched]))
                    for each in watched[:_MOST_LISTENERS]:
                        await each.listener.follow(is_running=each.status == "running")
                await asyncio.sleep(FRAME)
        finally:
            for each in watched:
                await each.listener.close()
            if screen:
                screen.leave_behind([(each.tree, each.top) for each in watched])
    for each in watched:
        if not screen and not as_json:
            emit("\n" + as_plain(draw(each.tree, each.top, *PLAIN_SIZE, feed=False)))
        if each.status in ("paused", "interrupted"):
            tell("\n".join(next_steps(each.tree, needs_resume=not backend.has_standing_workers)))
    return max(EXIT_CODES[each.status] for each in deciding)


def _print(events: list[Event], log: EventLog | None, *, as_json: bool) -> None:
    if as_json:
        lines = [msgspec.json.encode(event).decode() for event in events]
    elif log:
        lines = [line for event in events for line in log.lines(event)]
    else:
        lines = [line for line in map(event_line, events) if line]
    if lines:
        emit("\n".join(lines))
