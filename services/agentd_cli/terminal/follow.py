"""Following a run until it stops, and saying how it ended."""

import asyncio
import time
from contextlib import suppress

from agentd.actors.outcome import Outcome
from agentd.backend import Backend
from agentd.errors import AgentdError
from agentd.runs import Run
from agentd.store.refusals import Refused
from agentd.text import as_text, one_line
from agentd_cli.output import (
    EXIT_CODES,
    EXIT_INTERRUPTED,
    Output,
    emit,
    emit_json,
    on_stop_signals,
    prepare_for_long_work,
    tell,
)
from agentd_cli.terminal.display import Display
from agentd_cli.terminal.questions import Asker
from agentd_watcher.tree import Tree
from agentd_watcher.views.items import about_items
from agentd_watcher.views.lines import changed_files, next_steps, totals
from agentd_watcher.views.savings import savings_lines

_NO_WORKER = "No worker is alive. The run waits until `agentd worker` is started."
_INTERRUPTED = "Letting the calls under way finish. Interrupt again to stop at once."
_FRAME_SECONDS = 0.2
_WORKER_CHECK_SECONDS = 3.0


def refuse_to_detach(backend: Backend, output: Output) -> None:
    if output.detach and not backend.has_standing_workers:
        raise AgentdError(
            "--detach needs a cluster. Set AGENTD_REDIS_URL, such as redis://127.0.0.1:6379/0."
        )


async def follow(backend: Backend, run: Run, output: Output, after: int = 0) -> int:
    """Shows what happens after that `seq`, prints the outcome, and gives the exit code."""
    if output.detach:
        await _detach(backend, run, output)
        return 0
    prepare_for_long_work()
    tree = Tree(run.id)
    display = Display(tree, await backend.connection(run.id), quiet=output.quiet)
    follower = _Follower(backend, run, tree, display, after)
    on_stop_signals(follower.interrupt)
    try:
        await follower.until_stopped()
    finally:
        tree.abandoned = True
        await display.close()
    _report(tree, output, needs_resume=not backend.has_standing_workers)
    was_interrupted = follower.interrupts and tree.outcome().status == "paused"
    return EXIT_INTERRUPTED if was_interrupted else EXIT_CODES[tree.status]


async def _detach(backend: Backend, run: Run, output: Output) -> None:
    if not (await backend.placement_of(run.id)).host:
        tell(_NO_WORKER)
    if output.json:
        emit_json({"run_id": run.id, "root_id": run.root_id})
    else:
        emit(run.id)


def _report(tree: Tree, output: Output, *, needs_resume: bool) -> None:
    outcome = tree.outcome()
    _print_result(outcome, output)
    if outcome.status == "paused":
        tell("\n".join(next_steps(tree, needs_resume=needs_resume)))
    elif outcome.status != "completed":
        tell(f"{outcome.run_id} {outcome.status}: {one_line(outcome.reason or '')}")
        if tree.root and tree.root.kind == "workflow":
            tell(f"To run it again, keeping what has completed: agentd retry {outcome.run_id}")
    if not output.quiet:
        tell("\n".join([*changed_files(outcome), *savings_lines(tree.savings), totals(tree)]))
    for line in about_items(outcome):
        tell(line)


def _print_result(outcome: Outcome, output: Output) -> None:
    results = [outcome.result, *(handoff.result for handoff in outcome.handoffs)]
    texts = [text for text in map(as_text, results) if text]
    if output.json:
        emit_json(outcome)
    elif texts and outcome.status != "paused":
        emit("\n\n".join(texts))


class _Follower:
    def __init__(
        self, backend: Backend, run: Run, tree: Tree, display: Display, after: int
    ) -> None:
        self._backend, self._run, self._tree = backend, run, tree
        self._display, self._after, self._asker = display, after, Asker(run, tree)
        self.interrupts: list[asyncio.Task[None]] = []
        self._gave_up = False
        self._next_worker_check = time.monotonic() + _WORKER_CHECK_SECONDS

    def interrupt(self) -> None:
        self.interrupts.append(asyncio.create_task(self._halt(len(self.interrupts) + 1)))

    async def _halt(self, count: int) -> None:
        """The first lets calls finish. The second does not wait for them, nor a third for Redis."""
        self._gave_up = count > 2 or (count == 2 and self._backend.has_standing_workers)
        with suppress(Refused):
            await self._run.interrupt()
            self._display.notice(_INTERRUPTED)
            if count > 1:
                await self._backend.abandon_calls(self._run.id)

    async def until_stopped(self) -> None:
        reading = asyncio.create_task(self._read_events())
        try:
            while not self._gave_up:
                await asyncio.wait([reading], timeout=_FRAME_SECONDS)
                if not self.interrupts and (node := self._asker.next()):
                    await self._display.make_room()
                    await self._asker.ask(node, self._should_keep_asking)
                    reading.cancel()  # it may have ended at a pause that the answer has lifted
                    reading = asyncio.create_task(self._read_events())
                elif reading.done():
                    reading.result()
                    return
                elif not await self._has_workers() and self.interrupts:
                    return
                else:
                    self._display.show()
        finally:
            reading.cancel()

    async def _read_events(self) -> None:
        async for event in self._run.typed_events(self._tree.seq):
            self._tree.apply(event)
            if event.seq > self._after:
                self._display.note(event)
            else:
                self._display.skip(event)

    async def _should_keep_asking(self) -> bool:
        """Reading ends at a pause, but an answer can still come from elsewhere."""
        has_moved_on = self._tree.stop and await self._run.last_seq() > self._tree.seq
        return not self.interrupts and not has_moved_on

    async def _has_workers(self) -> bool:
        if not self._backend.has_standing_workers or time.monotonic() < self._next_worker_check:
            return True
        self._next_worker_check = time.monotonic() + _WORKER_CHECK_SECONDS
        is_alive = (await self._backend.place(None)).host is not None
        if not self.interrupts:
            self._display.notice("" if is_alive else _NO_WORKER)
        return is_alive
