"""What all the turns on one worker share. Whatever is slow to import comes on first use."""

from collections import OrderedDict
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from agentd.actors.blueprint import Setup
from agentd.store import reads
from agentd.store.connection import Connection
from agentd.tools.toolbox import Toolbox
from agentd_worker.model import ModelApi

if TYPE_CHECKING:
    from agentd.definitions.progress import Progress
    from agentd.store.jobs import Jobs
    from agentd_worker.conversation import Conversation
    from agentd_worker.mcp_servers import McpServers

V = TypeVar("V")


class Recent(Generic[V]):
    """Keeps the last few, so that sleeping actors do not add up to a cost."""

    def __init__(self, most: int) -> None:
        self._most, self._kept = most, OrderedDict[str, V]()

    def take(self, key: str) -> V | None:
        return self._kept.pop(key, None)

    def keep(self, key: str, value: V) -> None:
        self._kept[key] = value
        if len(self._kept) > self._most:
            self._kept.popitem(last=False)


class Kit:
    def __init__(self, redis: Connection, toolbox: Toolbox, api: ModelApi | None) -> None:
        self.redis, self.toolbox, self.api = redis, toolbox, api
        self.leaving = False
        self.conversations: Recent[Conversation] = Recent(64)
        self.workflows: Recent[Progress] = Recent(256)
        self._setups: Recent[Setup] = Recent(256)

    async def setup(self, run_id: str) -> Setup:
        setup = self._setups.take(run_id) or await reads.setup(self.redis, run_id)
        self._setups.keep(run_id, setup)
        return setup

    @cached_property
    def jobs(self) -> "Jobs":
        from agentd.store.jobs import Jobs

        return Jobs(self.redis)

    @cached_property
    def mcp(self) -> "McpServers":
        from agentd_worker.mcp_servers import McpServers

        return McpServers(self.toolbox)

    async def close(self) -> None:
        if "mcp" in vars(self):
            await self.mcp.close()
