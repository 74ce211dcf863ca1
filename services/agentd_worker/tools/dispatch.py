"""One tool call of an agent: is it allowed, is it approved, and who runs it."""

from typing import Any

from agentd.actors.capabilities import covers
from agentd.actors.records import Returned, ToolCall
from agentd.errors import ToolError
from agentd.store.refusals import Refused
from agentd_worker.agent import Agent
from agentd_worker.conversation.system_prompt import offered_tools
from agentd_worker.tools.actor import ACTOR_ARGUMENTS, read_arguments, run_actor_tool
from agentd_worker.tools.workspace import INTERRUPTED, run_world_tool, start


async def mcp_tools(agent: Agent) -> dict[str, dict[str, Any]]:
    listed = agent.conversation.behavior.tools
    if not agent.lease.settings.mcp_servers or not any(t.startswith("mcp__") for t in listed):
        return {}
    return await agent.worker.mcp.tools(agent.lease, listed)


async def run_tool(agent: Agent, call: ToolCall) -> Returned:
    """Gives the result, which is stored already or on its way."""
    try:
        await _require_leave(agent, call)
        arguments = read_arguments(call) if call.name in ACTOR_ARGUMENTS else None
    except ToolError as error:
        agent.lease.announce_tool(call)
        return _fail(agent, call, error)
    try:
        if arguments is not None:
            return await run_actor_tool(agent, call, arguments)
        if call.name.startswith("mcp__"):
            return await _run_mcp_tool(agent, call)
        return await run_world_tool(agent, call)
    except (ToolError, Refused) as error:
        return _fail(agent, call, error)


async def _require_leave(agent: Agent, call: ToolCall) -> None:
    """A call that needs a person's approval ends the lease here, until that person has decided."""
    if call.id in agent.conversation.started:
        return
    usable = [*offered_tools(agent), *await mcp_tools(agent)]
    if call.name not in usable:
        raise ToolError(f"You have no tool {call.name}. Yours are: {', '.join(usable) or 'none'}.")
    written = (
        agent.worker.mcp.written_name(call.name) if call.name.startswith("mcp__") else call.name
    )
    if any(covers(agent.lease.settings.approve, name) for name in (call.name, written)):
        if call.id not in agent.conversation.decisions:
            await agent.lease.ask_approval(call)
        if not (decision := agent.conversation.decisions[call.id]).approved:
            raise ToolError(f"A person denied this call. {decision.reason}".strip())


async def _run_mcp_tool(agent: Agent, call: ToolCall) -> Returned:
    if call.id in agent.conversation.started:
        raise ToolError(INTERRUPTED)
    await start(agent, call, once=True)
    result = Returned(call.id, *await agent.worker.mcp.call(agent.lease, call))
    agent.lease.finish_tool(call, result)
    return result


def _fail(agent: Agent, call: ToolCall, error: Exception) -> Returned:
    result = Returned(call.id, str(error), is_error=True)
    agent.lease.finish_tool(call, result)
    return result
