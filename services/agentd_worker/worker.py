"""The pull loop: it keeps its slots filled with actors, and its leases alive."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

import msgspec

from agentd.actors.blueprint import Setup
from agentd.actors.records import Record
from agentd.errors import AgentdError
from agentd.store import live_channel
from agentd.store.connection import TransitionFailed
from agentd.store.lease import Lease, LeasedActor, LeaseEnded
from agentd.store.refusals import LeaseLost
from agentd.store.worker_session import DueSave, Tick, WorkerSession
from agentd.text import well_formed
from agentd.tools.threads import in_a_thread
from agentd_worker.agent import Agent
from agentd_worker.context import WorkerContext
from agentd_worker.conversation.state import Conversation
from agentd_worker.private_copies import free_folders, take_copies
from agentd_worker.turns.agent import take_turn
from agentd_worker.turns.merge import take_merge_turn
from agentd_worker.turns.shell import take_shell_turn
from agentd_worker.turns.template import fill_in_task

log = logging.getLogger(__name__)
T = TypeVar("T")
TICK = 1.0
AT_ONCE = 32  # actors in one take: a busy worker takes work on only as fast as it gets through it


class _Unreadable(Exception):
    """What is stored of an actor or of its run cannot be decoded."""


@contextmanager
def _decoding(actor: LeasedActor) -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _Unreadable(f"what Redis holds for {actor.id} cannot be read: {error}") from error


async def _or_else(request: Awaitable[T], default: T) -> T:
    """One damaged key must not stop the worker. Redis has contained the error already."""
    try:
        return await request
    except TransitionFailed as error:
        log.error("%s", error)
        return default


class Worker:
    def __init__(
        self, worker: WorkerContext, concurrency: int, on_tick: Callable[[], object] = lambda: None
    ) -> None:
        self._context, self._concurrency, self._on_tick = worker, concurrency, on_tick
        self.tally = worker.tally
        self._session = WorkerSession(worker.redis, worker.toolbox.host)
        self._turns: dict[str, asyncio.Task[None]] = {}  # by "ACTOR TOKEN"
        self._saves: set[asyncio.Task[None]] = set()
        self._slots: set[str] = set()
        self._running_alone: str | None = None
        self._wants_work, self._wants_tick = asyncio.Event(), asyncio.Event()
        worker.redis.on_lost_writes = worker.forget_histories

    def shutdown(self) -> None:
        """Lets the calls under way finish and hands the actors on. Then `serve` returns."""
        self._context.shutting_down = True
        self._wants_work.set()

    async def serve(self) -> None:
        publishing = live_channel.publish(self._context.redis, self._context.drafts)
        duties = [
            asyncio.create_task(duty)
            for duty in (
                self._pull(),
                self._tick(),
                self._session.listen(self._on_bell),
                publishing,
            )
        ]
        try:
            done, _ = await asyncio.wait(duties, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in (tasks := [*duties, *self._turns.values(), *self._saves]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._context.close()

    def _on_bell(self) -> None:
        self._wants_tick.set()
        self._wants_work.set()

    async def _tick(self) -> None:
        while True:
            self._wants_tick.clear()
            tick = await _or_else(self._session.tick(self._context.batches_in_hand()), Tick())
            self._on_tick()
            await asyncio.sleep(0)  # a turn that has just stopped its own actor ends by itself
            for lease in tick.revoked:
                if turn := self._turns.get(lease):
                    turn.cancel()
            for batch in tick.batches:
                self._context.batch_courier.start(batch)
            for due in tick.saves:
                self._saves.add(save := asyncio.create_task(self._save(due)))
                save.add_done_callback(self._saves.remove)
            pause = TICK if tick.next_ms is None else min(tick.next_ms / 1000, TICK)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._wants_tick.wait()
            self._wants_work.set()

    async def _pull(self) -> None:
        while not self._context.shutting_down:
            self._wants_work.clear()
            room = min(self._concurrency - len(self._slots), AT_ONCE)
            if room > 0 and self._running_alone not in self._slots:
                taken = await _or_else(self._session.take(room, idle=not self._slots), [])
                for actor in taken:
                    self._start(actor)
                if len(taken) == room:
                    continue
            await self._wants_work.wait()
        while self._turns or self._saves:
            await asyncio.wait([*self._turns.values(), *self._saves])

    async def _save(self, due: DueSave) -> None:
        """Saves a run's files, so that it can pause or complete. It does so also if this fails."""
        try:
            workspace = self._context.toolbox.of_run(due.run, await self._context.setup(due.run))
            changed = await in_a_thread(lambda: workspace.saved.stop(workspace.site, due.period))
            await free_folders(self._context, due.run)
        except Exception as error:
            notice = f"The run's changes could not be saved, so `agentd diff` tries again: {error}"
            await self._session.finish_saving(due, None, well_formed(notice))
        else:
            await self._session.finish_saving(due, changed)

    def _start(self, actor: LeasedActor) -> None:
        name = f"{actor.id} {actor.token}"
        self._slots.add(name)
        self._running_alone = name if actor.alone else None
        lease = Lease(self._context.redis, actor, partial(self._free, name))
        self._turns[name] = asyncio.create_task(self._run_lease(lease))
        self._turns[name].add_done_callback(partial(self._forget, name))

    def _forget(self, name: str, _: object) -> None:
        del self._turns[name]
        self._free(name)

    def _free(self, name: str) -> None:
        if name in self._slots:
            self._slots.remove(name)
            self._wants_work.set()

    async def _run_lease(self, lease: Lease) -> None:
        try:
            await self._run_turn(lease)
        except (LeaseEnded, LeaseLost):
            pass
        except _Unreadable as error:
            await _fail_turn(lease, f"damaged: {error}", is_damage=True)
        except (Exception, BaseExceptionGroup, asyncio.CancelledError) as error:
            if (turn := asyncio.current_task()) and turn.cancelling():
                raise
            await _fail_turn(lease, f"internal error: {error!a}", is_damage=False)

    async def _run_turn(self, lease: Lease) -> None:
        actor, worker = lease.actor, self._context
        worker.drafts.attach(actor.run, actor.id)
        with _decoding(actor):
            setup = await worker.setup(actor.run)
        if actor.merge:
            await take_merge_turn(lease, worker, setup)
            return
        if actor.copy or setup.branch:
            await take_copies(lease, worker, setup)
        if actor.kind == "workflow":
            from agentd_worker.turns.workflow import take_workflow_turn  # Jinja is slow to import

            await take_workflow_turn(lease, worker)
            return
        with _decoding(actor):
            agent, history = await self._load(lease, setup)
        if actor.kind == "shell":
            await take_shell_turn(agent, history)
            return
        await fill_in_task(agent, history)  # if it has to wait, the conversation is not kept
        with suppress(LeaseEnded):
            await take_turn(agent)
        worker.conversations.keep(actor.id, agent.conversation)

    async def _load(self, lease: Lease, setup: Setup) -> tuple[Agent, list[Record]]:
        """The actor as its history leaves it, and those records that this worker had not seen."""
        actor, worker = lease.actor, self._context
        settings, _ = lease.settings, lease.capabilities  # both are decoded on first use
        conversation = worker.conversations.take(actor.id) if actor.kind == "agent" else None
        if conversation is None or not actor.start <= conversation.length <= actor.length:
            conversation = Conversation(actor.start, settings.model.window)
        history = await lease.history(conversation.length)
        for record in history:
            conversation.apply(record)
        return Agent(lease, conversation, setup, worker, actor.calls), history


async def _fail_turn(lease: Lease, reason: str, *, is_damage: bool) -> None:
    """Whatever went wrong, the run has to end."""
    log.exception("a turn failed", extra={"actor_id": lease.actor.id})
    with suppress(LeaseLost, AgentdError):
        await lease.release("fail_turn", reason=reason[:300], is_damage=is_damage)
