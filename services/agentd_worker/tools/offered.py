"""The tools that an agent's model is shown, which are the only ones that it can call."""

from functools import lru_cache

from agentd.actors.capabilities import Capabilities
from agentd.actors.tool_names import ACTOR_TOOLS, is_mcp
from agentd_worker.agent import Agent
from agentd_worker.tools import actor
from agentd_worker.tools.functions import function_tools
from agentd_worker.tools.invocation import AgentTool
from agentd_worker.tools.workspace import workspace_tools


async def offered_tools(agent: Agent) -> dict[str, AgentTool]:
    """By name, in an order that stays the same, since the prompt cache depends on it."""
    whitelist, runs_here = agent.conversation.behavior.tools, agent.runs_tools_here
    tools = list(own_tools(agent.lease.capabilities, whitelist, runs_here=runs_here))
    if runs_here and agent.worker.toolbox.host.sandbox_problem:
        tools = [tool for tool in tools if not tool.needs_sandbox]
    if not whitelist and agent.conversation.shortened:  # with no tools, it has no cache to lose
        tools.append(actor.read_more)
    if agent.lease.settings.mcp_servers and any(map(is_mcp, whitelist)):
        tools += await agent.worker.mcp.tools(agent)
    tools += function_tools(agent, whitelist)  # last, since their names win
    return {tool.name: tool for tool in tools}


@lru_cache(maxsize=256)
def own_tools(
    granted: Capabilities, whitelist: tuple[str, ...], *, runs_here: bool = True
) -> tuple[AgentTool, ...]:
    """Those of agentd's own tools that are both granted and whitelisted, with what they imply."""
    known = (actor.send, actor.create, actor.become, *workspace_tools(on_a_runner=not runs_here))
    tools = [tool for tool in known if tool.name in whitelist and tool.name in granted.tools]
    tools = [tool for tool in tools if granted.network or not tool.needs_network]
    if any(tool.name in ACTOR_TOOLS for tool in tools):
        tools.append(actor.wait)
    if actor.create in tools and granted.depth_limit and granted.create_limit:
        tools.append(actor.cancel)
    elif actor.create in tools:
        tools.remove(actor.create)
    return (*tools, actor.read_more) if whitelist else ()
