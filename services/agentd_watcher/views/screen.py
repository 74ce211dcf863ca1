"""Showing pictures on a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.text import Text

from agentd_watcher.node import Node
from agentd_watcher.tree import Tree
from agentd_watcher.views.dashboard import draw
from agentd_watcher.views.styled_text import Line

Shown = list[tuple[Tree, Node | None]]
FINAL_ROWS = 40


def as_text(lines: list[Line]) -> Text:
    return Text("\n", no_wrap=True, overflow="crop").join(Text.assemble(*line) for line in lines)


class Screen:
    """The live view has the alternate screen, so a resize leaves nothing in the scrollback."""

    def __init__(self, stream: TextIO) -> None:
        self._console = Console(file=stream, markup=False, emoji=False, highlight=False)
        self._live: Live | None = None

    def picture(self, shown: Shown, notice: str = "") -> Text:
        """Draws the runs to fit the terminal, and writes nothing."""
        width, height = self._console.size
        lines: list[Line] = [[(notice, "bold yellow")]] if notice else []
        room = height - len(lines)
        fitting = shown[: max(room // 6, 1)]
        if len(fitting) < len(shown):
            lines.append([(f"{len(shown) - len(fitting)} more runs do not fit.", "dim")])
        share = (height - len(lines) + 1) // max(len(fitting), 1) - 1
        for tree, top in fitting:
            lines += [*draw(tree, top, width, share, feed=True), []]
        return as_text(lines[:height])

    def show(self, picture: Text) -> None:
        if not self._live:
            self._live = Live(console=self._console, screen=True, auto_refresh=False)
        with self._writing():
            self._live.start()
            self._live.update(picture, refresh=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A run goes on to its pause also when its terminal has been closed."""
        try:
            yield
        except OSError:
            self._console.quiet = True

    def close(self) -> None:
        if self._live:
            with self._writing():
                self._live.stop()
            self._live = None

    def leave_behind(self, shown: Shown) -> None:
        self.close()
        width, height = self._console.size
        for tree, top in shown:
            lines = draw(tree, top, width, min(max(height - 6, 12), FINAL_ROWS), feed=False)
            with self._writing():
                self._console.print(as_text(lines))
