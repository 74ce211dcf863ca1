"""Putting actors' questions and approvals to the person at the terminal."""

import asyncio
import os
import select
import stat
import termios
from collections.abc import Awaitable, Callable
from contextlib import suppress

from agentd.actors.events import ActorWaits, MessageSent
from agentd.runs import Run
from agentd.store.refusals import Refused
from agentd_cli.output import tell
from agentd_watcher.node import Node
from agentd_watcher.tree import Tree
from agentd_watcher.views.lines import question

_ALLOW_IT = "Allow it? [y/N, or always for every call of this tool] "


def _keyboard() -> int | None:
    """Also when standard input was a pipe with the task's input."""
    with suppress(OSError):
        if os.isatty(2) and os.isatty(0):
            return 0
        if os.isatty(2) and stat.S_ISFIFO(os.fstat(0).st_mode):
            return os.open("/dev/tty", os.O_RDONLY)
    return None


async def _say(text: str, end: str = "\n") -> None:
    """From a thread, so that the run goes on while the terminal takes no output."""
    await asyncio.to_thread(tell, text, end)


class Asker:
    def __init__(self, run: Run, tree: Tree) -> None:
        self._run, self._tree, self._keyboard = run, tree, _keyboard()
        self._asked: set[int] = set()

    def next(self) -> Node | None:
        """An actor that has a new question, if there is anybody to ask."""
        for node in self._tree.stuck.values() if self._keyboard is not None else ():
            asks = node.activity in ("answer", "approval")
            if asks and node.question and node.question.seq not in self._asked:
                return node
        return None

    async def ask(self, node: Node, keep_waiting: Callable[[], Awaitable[bool]]) -> None:
        assert node.question and self._keyboard is not None
        asked, keyboard, is_approval = node.question, self._keyboard, node.activity == "approval"
        self._asked.add(asked.seq)
        await _say(question(node))
        if is_approval:  # what was typed before the call was shown is no answer to it
            termios.tcflush(keyboard, termios.TCIFLUSH)
        await _say(_ALLOW_IT if is_approval else "> ", end="")
        while not (await asyncio.to_thread(select.select, [keyboard], [], [], 0.2))[0]:
            still_open = node.id in self._tree.stuck and node.question is asked
            if not (still_open and await keep_waiting()):
                self._asked.remove(asked.seq)
                await _say("")
                return
        if typed := os.read(keyboard, 65536):
            with suppress(Refused):  # it may have been answered or cancelled from elsewhere
                await self._answer(node.id, asked, typed.decode(errors="replace").strip())
        else:
            self._keyboard = None
            await _say("")

    async def _answer(self, actor_id: str, asked: MessageSent | ActorWaits, answer: str) -> None:
        if not isinstance(asked, ActorWaits):
            await self._run.send(answer, to=actor_id)
            return
        always = answer.lower() == "always"
        approved = always or answer.lower() in ("y", "yes")
        reason = "" if approved or answer.lower() in ("n", "no") else answer
        await self._run.decide(
            actor_id, approved=approved, reason=reason, call_id=asked.call_id, always=always
        )
