"""A leased actor, together with what a worker has for running its turn."""

from dataclasses import dataclass
from typing import NamedTuple

from agentd.actors.blueprint import Setup
from agentd.actors.records import Record
from agentd.store.lease import Lease
from agentd_worker.context import WorkerContext
from agentd_worker.conversation.state import Conversation


class LatestCreate(NamedTuple):
    position: int  # in the actor's history
    series_began: float  # by time.monotonic


@dataclass
class Agent:
    lease: Lease
    conversation: Conversation
    setup: Setup
    worker: WorkerContext
    calls_at_lease: int
    identity: str | None = None  # the part of its system prompt that is its own, once written
    project: str = ""  # the part that comes from the project's files, written with the identity
    latest_create: LatestCreate | None = None  # of an isolated child

    @property
    def runs_tools_here(self) -> bool:
        """Whether its file and shell tools run on this worker, and not on a runner."""
        return self.worker.toolbox.host.embedded or self.lease.settings.toolchain == "base"

    def note(self, record: Record, *, restart: bool = False) -> None:
        self.lease.append(record, restart=restart)
        self.conversation.apply(record)

    async def hand_back_if_due(self) -> None:
        """Ends the lease if the worker is shutting down, or need no longer run this actor alone."""
        has_proved_harmless = self.lease.actor.alone and self.lease.calls > self.calls_at_lease
        if self.worker.shutting_down or has_proved_harmless:
            await self.lease.hand_back()
