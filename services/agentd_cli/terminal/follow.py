"""Staying with a run until it stops, and saying how it ended."""

import asyncio
import signal
import time
from contextlib import suppress

from agentd.actors.events import Outcome
from agentd.client import Client, Run
from agentd.store import commands, queries
from agentd.store.refusals import Refused
from agentd.text import as_text, one_line
from agentd_cli.output import EXIT_CODES, EXIT_INTERRUPTED, Output, emit, emit_json, tell
from agentd_cli.terminal.display import Display
from agentd_cli.terminal.questions import Asker
from agentd_watcher.tree import Tree
from agentd_watcher.views.lines import changed_files, next_steps, totals

NO_WORKER = "No worker is alive. The run waits until `agentd worker` is started."
_INTERRUPTED = "Letting the calls under way finish. Interrupt again to stop at once."
_FRAME_SECONDS = 0.2
_WORKER_CHECK = 3.0


async def attend(client: Client, run: Run, output: Output, after: int, *, embedded: bool) -> int:
    """Shows what happens after that `seq`, prints the outcome, and gives the exit code."""
    tree = Tree(run.id)
    display = Display(tree, quiet=output.quiet)
    attendance = _Attendance(client, run, tree, display, after, embedded=embedded)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, attendance.interrupt)
    try:
        await attendance.until_stopped()
    finally:
        tree.abandoned = True
        await display.close()
    outcome = tree.outcome()
    _print_outcome(outcome, output)
    if outcome.status == "paused":
        tell("\n".join(next_steps(tree, needs_resume=embedded)))
    elif outcome.status != "completed":
        tell(f"{run.id} {outcome.status}: {one_line(outcome.reason or '')}")
        if tree.root and tree.root.kind == "workflow":
            tell(f"To run it again, keeping what has completed: agentd retry {run.id}")
    if not output.quiet:
        tell("\n".join([*changed_files(outcome), totals(tree)]))
    interrupted = attendance.interrupts and outcome.status == "paused"
    return EXIT_INTERRUPTED if interrupted else EXIT_CODES[tree.status]


def _print_outcome(outcome: Outcome, output: Output) -> None:
    results = [outcome.result, *(handoff.result for handoff in outcome.handoffs)]
    texts = [text for text in map(as_text, results) if text]
    if output.json:
        emit_json(outcome)
    elif texts and outcome.status != "paused":
        emit("\n\n".join(texts))


class _Attendance:
    def __init__(
        self, client: Client, run: Run, tree: Tree, display: Display, after: int, *, embedded: bool
    ) -> None:
        self._client, self._run, self._tree = client, run, tree
        self._display, self._after, self._asker = display, after, Asker(client, tree)
        self._embedded = embedded
        self.interrupts: list[asyncio.Task[None]] = []
        self._next_worker_check = time.monotonic() + _WORKER_CHECK

    def interrupt(self) -> None:
        self.interrupts.append(asyncio.create_task(self._halt()))

    async def _halt(self) -> None:
        with suppress(Refused):
            await self._run.interrupt()
            self._display.notice(_INTERRUPTED)
            if self._embedded and len(self.interrupts) > 1:
                await commands.recover(self._client.redis, self._run.id)  # its calls are given up

    async def until_stopped(self) -> None:
        following = asyncio.create_task(self._follow())
        try:
            while len(self.interrupts) < (3 if self._embedded else 2):
                await asyncio.wait([following], timeout=_FRAME_SECONDS)
                if not self.interrupts and (node := self._asker.next()):
                    await self._display.make_room()
                    await self._asker.ask(node, self._keep_waiting)
                    following.cancel()  # it may have ended at a pause that the answer has lifted
                    following = asyncio.create_task(self._follow())
                elif following.done():
                    return following.result()
                elif not await self._has_workers() and self.interrupts:
                    return None
                else:
                    self._display.show()
        finally:
            following.cancel()

    async def _follow(self) -> None:
        async for event in self._run.events(self._tree.seq):
            self._tree.apply(event)
            if event["seq"] > self._after:
                self._display.note(event)

    async def _keep_waiting(self) -> bool:
        """Following ends at a pause, but an answer can still come from elsewhere."""
        paused = self._tree.stop is not None
        moved_on = paused and await queries.events(self._client.redis, self._run.id, self._tree.seq)
        return not self.interrupts and not moved_on

    async def _has_workers(self) -> bool:
        if self._embedded or time.monotonic() < self._next_worker_check:
            return True
        self._next_worker_check = time.monotonic() + _WORKER_CHECK
        alive = await self._client.host() is not None
        if not self.interrupts:
            self._display.notice("" if alive else NO_WORKER)
        return alive
