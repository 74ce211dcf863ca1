"""What a tool of an agent is given when it is called."""

from dataclasses import dataclass

from agentd.actors.records import ToolCall
from agentd.tools.tool import Tool
from agentd_worker.agent import Agent


@dataclass
class Invocation:
    agent: Agent
    call: ToolCall
    period: int = 0  # of the run, if the call changes files
    copy: str | None = None  # a private copy to work in, in place of the actor's files
    is_announced: bool = False  # its `tool_call` event is out, or on its way

    def announce(self) -> None:
        if not self.is_announced:
            self.agent.lease.announce_tool(self.call)
            self.is_announced = True


AgentTool = Tool[Invocation]
