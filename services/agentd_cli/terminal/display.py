"""A run's progress on standard error: the live view at a terminal, and plain lines elsewhere."""

import asyncio
import sys
from concurrent.futures import Future, ThreadPoolExecutor

from agentd.actors.events import Event
from agentd.store.connection import Connection
from agentd_cli.output import is_terminal, tell
from agentd_watcher.tree import Tree
from agentd_watcher.views.event_log import EventLog, is_notable
from agentd_watcher.views.lines import event_line


class Display:
    """It writes from a thread, since a pipe or a terminal that takes no output must not stop
    the worker that an embedded run has in this process."""

    def __init__(self, tree: Tree, redis: Connection, *, quiet: bool) -> None:
        self._tree, self._screen = tree, None
        if not quiet and is_terminal(sys.stderr):
            from agentd_watcher.views.screen import Screen

            self._screen = Screen(sys.stderr)
            self._listening = asyncio.create_task(tree.tails.listen_on(redis))
        self._log = None if quiet or self._screen else EventLog()
        self._lines: list[str] = []
        self._notice = ""
        self._printer = ThreadPoolExecutor(1)
        self._frame: Future[None] | None = None  # the last one that the printer was given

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
        if not self._screen:
            self._print()
        elif not self._frame or self._frame.done():
            picture = self._screen.picture([(self._tree, self._tree.root)], self._notice)
            self._frame = self._printer.submit(self._screen.show, picture)

    async def make_room(self) -> None:
        """Hands the terminal back, with all printed that is due."""
        if self._screen:
            self._printer.submit(self._screen.close)
        self._print()
        await asyncio.wrap_future(self._printer.submit(lambda: None))

    async def close(self) -> None:
        if self._screen:
            self._listening.cancel()
            shown = [(self._tree, self._tree.root)]
            await asyncio.wrap_future(self._printer.submit(self._screen.leave_behind, shown))
        await self.make_room()

    def _print(self) -> None:
        if self._lines:
            self._printer.submit(tell, "\n".join(self._lines))
            self._lines = []
