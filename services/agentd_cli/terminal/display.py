"""A run's progress on standard error: the live view at a terminal, and plain lines elsewhere."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

from agentd.actors.events import Event, MessageSent, RunNotice, ToolReturned
from agentd_cli.output import is_terminal, tell
from agentd_watcher.tree import Tree
from agentd_watcher.views.lines import event_line


def _is_notable(event: Event) -> bool:
    """Words for a person, and a tool that was left out, are printed whatever else is shown."""
    match event:
        case MessageSent():
            return event.is_for_a_person
        case ToolReturned():
            return event.call_id is None
    return isinstance(event, RunNotice)


class Display:
    def __init__(self, tree: Tree, *, quiet: bool) -> None:
        self._tree, self._screen = tree, None
        if not quiet and is_terminal(sys.stderr):
            from agentd_watcher.views.screen import Screen

            self._screen = Screen(sys.stderr)
        self._prints_all = not quiet and not self._screen
        self._lines: list[str] = []
        self._notice = ""
        self._printer = ThreadPoolExecutor(1)  # a pipe that nobody reads must not stop the run

    def note(self, event: Event) -> None:
        if (self._prints_all or _is_notable(event)) and (line := event_line(event)):
            self._lines.append(line)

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
            self._screen.leave_behind([(self._tree, self._tree.root)])
        await self.make_room()

    def _print(self) -> None:
        if self._lines:
            self._printer.submit(tell, "\n".join(self._lines))
            self._lines = []
