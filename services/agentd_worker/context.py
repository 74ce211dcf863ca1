"""What all the turns on one worker share. Whatever is slow to import comes on first use."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from agentd.actors.blueprint import Setup
from agentd.actors.live_text import Drafts
from agentd.protection.rules import Protections, Reason
from agentd.protection.survey import Survey
from agentd.store import commands, queries
from agentd.store.connection import Connection
from agentd.text import well_formed
from agentd.tools.project.files import ProjectFiles, read_project_files
from agentd.tools.served_functions import ServedFunctions
from agentd.tools.threads import in_a_thread
from agentd.tools.toolbox import Toolbox
from agentd_worker.tally import Tally

if TYPE_CHECKING:
    from agentd.store.runner_queue import RunnerQueue
    from agentd.workflows.progress import Progress
    from agentd_worker.conversation.state import Conversation
    from agentd_worker.model.anthropic import AnthropicApi
    from agentd_worker.model.batch_courier import BatchCourier
    from agentd_worker.tools.mcp import McpServers

V = TypeVar("V")


class Recent(Generic[V]):
    """Keeps the last few, so that sleeping actors do not add up to a cost."""

    def __init__(self, most: int) -> None:
        self._most, self._kept = most, OrderedDict[str, V]()

    def take(self, key: str) -> V | None:
        return self._kept.pop(key, None)

    def values(self) -> list[V]:
        return list(self._kept.values())

    def clear(self) -> None:
        self._kept.clear()

    def keep(self, key: str, value: V) -> None:
        self._kept[key] = value
        if len(self._kept) > self._most:
            self._kept.popitem(last=False)


async def _once(
    tasks: Recent[asyncio.Task[V]], key: str, work: Callable[[], Coroutine[None, None, V]]
) -> V:
    """Actors that need the same thing share one task. One that has failed is tried again."""
    task = tasks.take(key)
    if task is None or (task.done() and (task.cancelled() or task.exception())):
        task = asyncio.create_task(work())
    tasks.keep(key, task)
    return await asyncio.shield(task)


class WorkerContext:
    def __init__(
        self,
        redis: Connection,
        toolbox: Toolbox,
        api: "AnthropicApi | None",
        functions: ServedFunctions,
    ) -> None:
        self.functions = functions  # of the program that this worker is embedded in
        self.redis, self.toolbox, self.api = redis, toolbox, api
        self.shutting_down = False
        self.drafts, self.tally = Drafts(), Tally()
        self.conversations: Recent[Conversation] = Recent(64)
        self.workflows: Recent[Progress] = Recent(256)
        self.surroundings: Recent[list[str]] = Recent(256)  # the prompt's lines about files
        self._setups: Recent[Setup] = Recent(256)
        self._protections: Recent[asyncio.Task[Protections]] = Recent(256)
        self._project_files: Recent[asyncio.Task[ProjectFiles]] = Recent(256)

    def forget_histories(self) -> None:
        """After a failover that lost writes, they may hold records that Redis does not."""
        self.conversations.clear()
        self.workflows.clear()

    async def setup(self, run_id: str) -> Setup:
        setup = self._setups.take(run_id) or await queries.setup(self.redis, run_id)
        self._setups.keep(run_id, setup)
        return setup

    async def protections(self, run_id: str) -> Protections:
        """What the run's prompts say is protected. It is fixed, so that they can be cached."""
        return await _once(self._protections, run_id, lambda: self._agree(run_id))

    async def _agree(self, run_id: str) -> Protections:
        workspace = self.toolbox.of_run(run_id, await self.setup(run_id))
        found = await in_a_thread(workspace.protected_paths)
        offered = {well_formed(path): reason.name for path, reason in sorted(found.items())}
        agreed = await commands.agree_on_protections(self.redis, run_id, offered)
        reasons = {path: Reason[name] for path, name in agreed.items()}
        return Protections(Survey(workspace.site.folder), workspace.site.grants, reasons)

    async def project_files(self, run_id: str, workspace: str) -> ProjectFiles:
        """As they were when the run first needed them. They too are fixed."""
        key = f"{run_id} {workspace}"
        return await _once(
            self._project_files, key, lambda: self._agree_on_project_files(run_id, workspace)
        )

    async def _agree_on_project_files(self, run_id: str, workspace: str) -> ProjectFiles:
        run = self.toolbox.of_run(run_id, await self.setup(run_id))
        folder = str(Path(self.toolbox.host.root, workspace))
        found = await in_a_thread(lambda: read_project_files(run, folder))
        return await commands.agree_on_project_files(self.redis, run_id, workspace, found)

    @cached_property
    def runner_queue(self) -> "RunnerQueue":
        from agentd.store.runner_queue import RunnerQueue

        return RunnerQueue(self.redis)

    @cached_property
    def mcp(self) -> "McpServers":
        from agentd_worker.tools.mcp import McpServers

        return McpServers(self.redis, self.toolbox.host)

    def batches_in_hand(self) -> list[str] | None:
        """None if this worker takes on no batches."""
        if self.api is None or self.shutting_down:
            return None
        return self.batch_courier.in_hand

    @cached_property
    def batch_courier(self) -> "BatchCourier":
        from agentd_worker.model.batch_courier import BatchCourier

        assert self.api
        return BatchCourier(self.redis, self.api.batches)

    async def close(self) -> None:
        for shared_task in (*self._protections.values(), *self._project_files.values()):
            shared_task.cancel()
        if "batch_courier" in vars(self):
            await self.batch_courier.close()
        if "mcp" in vars(self):
            await self.mcp.close()
