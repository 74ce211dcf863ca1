"""Staying with a run until it stops: its progress, its questions, interrupts, and its result."""

import asyncio
import os
import select
import signal
import stat
import sys
import termios
import time
from contextlib import suppress

from agentd.actors.events import Outcome
from agentd.actors.text import as_text, one_line
from agentd.client import Client, Run
from agentd.store.refusals import Refused
from agentd_cli.process import (
    EXIT_CODES,
    EXIT_INTERRUPTED,
    Output,
    emit,
    emit_json,
    is_terminal,
    tell,
)
from agentd_watcher.lines import event_line, next_steps, question, totals
from agentd_watcher.tree import Node, Tree

FRAME = 0.2
_WORKER_CHECK = 3.0


async def attend(client: Client, run: Run, output: Output, after: int, *, embedded: bool) -> int:
    """Shows what happens after that `seq`, prints the outcome, and gives the exit code."""
    attendance = _Attendance(client, run, output, after, embedded=embedded)
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, attendance.interrupt)
    try:
        await attendance.until_stopped()
    finally:
        attendance.close()
    tree = attendance.tree
    _print_outcome(tree.outcome(), output)
    unfinished = tree.status in ("running", "paused", "interrupted")
    if unfinished:
        tell("\n".join(next_steps(tree, needs_resume=embedded)))
    elif tree.status != "completed":
        tell(f"{run.id} {tree.status}: {one_line(tree.outcome().reason or '')}")
        if tree.root and tree.root.kind == "workflow":
            tell(f"To run it again, keeping what has completed: agentd retry {run.id}")
    if not output.quiet:
        tell(totals(tree))
    return EXIT_INTERRUPTED if unfinished and attendance.interrupts else EXIT_CODES[tree.status]


def _print_outcome(outcome: Outcome, output: Output) -> None:
    if output.json:
        return emit_json(outcome)
    own = [outcome.result] if outcome.status != "paused" else []
    results = own + [h.result for h in outcome.handoffs if own]
    if texts := [text for text in map(as_text, results) if text]:
        emit("\n\n".join(texts))
    return None


class _Attendance:
    def __init__(
        self, client: Client, run: Run, output: Output, after: int, *, embedded: bool
    ) -> None:
        self._client, self._run, self._after = client, run, after
        self.tree = Tree(run.id)
        self.interrupts = 0
        self._screen = None
        if not output.quiet and is_terminal(sys.stderr):
            from agentd_watcher.screen import Screen

            self._screen = Screen(sys.stderr)
        self._plain = not output.quiet and not self._screen
        self._keyboard = _keyboard()
        self._asked: set[int] = set()
        self._asking = False
        self._to_keep: list[str] = []  # what must outlast the live view
        self._notice = ""
        self._next_worker_check = float("inf") if embedded else time.monotonic() + _WORKER_CHECK

    def interrupt(self) -> None:
        self.interrupts += 1

    async def until_stopped(self) -> None:
        following, halted = asyncio.create_task(self._follow()), False
        try:
            while self.interrupts < 2:
                await asyncio.wait([following], timeout=FRAME)
                if self.interrupts and not halted:
                    halted = True
                    self._say(
                        "Letting the calls under way finish. Interrupt again to stop at once."
                    )
                    with suppress(Refused):
                        await self._run.interrupt()
                if node := self._next_question():
                    await self._ask(node)
                    following.cancel()  # it may have ended at a pause that the answer has lifted
                    following = asyncio.create_task(self._follow())
                elif following.done():
                    return following.result()
                elif not await self._has_workers() and halted:
                    return None
                elif self._screen:
                    self._screen.show([(self.tree, self.tree.root)], self._notice)
        finally:
            following.cancel()

    def close(self) -> None:
        if self._screen:
            self._screen.leave_behind([(self.tree, self.tree.root)])
        for line in self._to_keep:
            tell(line)

    async def _follow(self) -> None:
        async for event in self._run.events(self.tree.seq):
            self.tree.apply(event)
            notable = "payload" in event or event.get("call_id", "") is None
            if (
                event["seq"] > self._after
                and (notable or self._plain)
                and (line := event_line(event))
            ):
                if self._screen:
                    self._to_keep.append(line)
                elif notable or not self._asking:
                    tell(line)

    def _say(self, notice: str) -> None:
        if notice and notice != self._notice and not self._screen:
            tell(notice)
        self._notice = notice

    async def _has_workers(self) -> bool:
        if time.monotonic() < self._next_worker_check:
            return True
        self._next_worker_check = time.monotonic() + _WORKER_CHECK
        alive = await self._client.host() is not None
        if not self.interrupts:
            self._say(
                ""
                if alive
                else "No worker is alive. The run waits until `agentd worker` is started."
            )
        return alive

    def _next_question(self) -> Node | None:
        if self._keyboard is None or self.interrupts:
            return None
        asking = (n for n in self.tree.stuck.values() if n.activity in ("answer", "approval"))
        return next(
            (n for n in asking if n.question and n.question["seq"] not in self._asked), None
        )

    async def _ask(self, node: Node) -> None:
        assert node.question and self._keyboard is not None
        asked, is_approval = node.question, node.activity == "approval"
        self._asked.add(asked["seq"])
        if self._screen:
            self._screen.close()
        if is_approval:
            # What was typed before the call was shown is no answer to it.
            termios.tcflush(self._keyboard, termios.TCIFLUSH)
        tell(question(node))
        print("Allow it? [y/N] " if is_approval else "> ", end="", file=sys.stderr, flush=True)
        self._asking = True
        answer = await self._read_line(node, self._keyboard)
        self._asking = False
        with suppress(Refused):  # it may have been answered or cancelled from elsewhere meanwhile
            if answer is not None and is_approval:
                approved = answer.lower() in ("y", "yes")
                reason = "" if answer.lower() in ("y", "yes", "n", "no") else answer
                await self._client.decide(
                    node.id, approved=approved, reason=reason, call_id=asked["call_id"]
                )
            elif answer is not None:
                await self._client.send(node.id, answer)

    async def _read_line(self, node: Node, keyboard: int) -> str | None:
        asked = node.question
        while not self.interrupts and node.id in self.tree.stuck and node.question is asked:
            if await asyncio.to_thread(_has_input, keyboard):
                line = os.read(keyboard, 65536)
                self._keyboard = keyboard if line else None
                return line.decode(errors="replace").strip() if line else None
            if self.tree.stop:  # following has ended, but an answer can still come from elsewhere
                await self._follow()
        tell("")
        return None


def _keyboard() -> int | None:
    """Where a person can be asked, also when standard input was a pipe with the task's input."""
    with suppress(OSError):
        if os.isatty(2) and os.isatty(0):
            return 0
        if os.isatty(2) and stat.S_ISFIFO(os.fstat(0).st_mode):
            return os.open("/dev/tty", os.O_RDONLY)
    return None


def _has_input(keyboard: int) -> bool:
    return bool(select.select([keyboard], [], [], FRAME)[0])
