"""A run's progress on standard error: the live view at a terminal, and plain lines elsewhere."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

from agentd.actors.events import Event
from agentd.store.connection import Connection
from agentd_cli.output import is_terminal, tell
from agentd_watcher.tree import Tree
from agentd_watcher.views.event_log import EventLog, is_notable
from agentd_watcher.views.lines import event_line


class Display:
    def __init__(self, tree: Tree, redis: Connection, *, quiet: bool) -> None:
        self._tree, self._screen = tree, None
        if not quiet and is_terminal(sys.stderr):
            from agentd_watcher.views.screen import Screen

            self._screen = Screen(sys.stderr)
            self._listening = asyncio.create_task(tree.tails.listen_on(redis))
        self._log = None if quiet or self._screen else EventLog()
        self._lines: list[str] = []
        self._notice = ""
        self._printer = ThreadPoolExecutor(1)  # a pipe that nobody reads must not stop the run

    def note(self, event: Event) -> None:
        if self._log:
            self._lines += self._log.lines(event)
        elif is_notable(event) and (line := event_line(event)):
            self._lines.append(line)

    def skip(self, event: Event) -> None:
        """For an event that an earlier command has shown. It still counts."""
        if self._log:
            self._log.lines(event)

    def notice(self, text: str) -> None:
        if text and text != self._notice and not self._screen:
            self._lines.append(text)
        self._notice = text

    def show(self) -> None:
        if self._screen:
            self._screen.show([(self._tree, self._tree.root)], self._notice)
        else:
            self._print()

    async def make_room(self) -> None:
        """Hands the terminal back, with all printed that is due."""
        if self._screen:
            self._screen.close()
        self._print()
        await asyncio.wrap_future(self._printer.submit(lambda: None))

    async def close(self) -> None:
        if self._screen:
            self._listening.cancel()
            self._screen.leave_behind([(self._tree, self._tree.root)])
        await self.make_room()

    def _print(self) -> None:
        if self._lines:
            self._printer.submit(tell, "\n".join(self._lines))
            self._lines = []
