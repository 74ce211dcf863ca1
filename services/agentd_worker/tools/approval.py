"""The calls that wait for a person's approval."""

import asyncio

from agentd.actors.records import ToolCall
from agentd.actors.tool_names import covers
from agentd.errors import ToolError
from agentd.text import as_text
from agentd.tools.commands.patterns import is_allowed
from agentd_worker.agent import Agent
from agentd_worker.tools.invocation import AgentTool


def needs_approval(agent: Agent, call: ToolCall, tool: AgentTool) -> bool:
    settings = agent.lease.settings
    if tool.name == "bash" and is_allowed(
        str(call.input.get("command")), settings.allowed_commands
    ):
        return False
    return any(covers(settings.approve, name) for name in (tool.name, *tool.aliases))


async def require_approval(agent: Agent, call: ToolCall, tool: AgentTool) -> None:
    """A call that needs a person's approval ends the lease here, until that person has decided."""
    if not needs_approval(agent, call, tool):
        return
    if call.id not in agent.conversation.decisions:
        if tool.parse is dict:  # else only what serves it would check them, after the approval
            await _check_against_schema(call, tool)
        agent.conversation.apply(await agent.lease.ask_approval(call))
    if not (decision := agent.conversation.decisions[call.id]).approved:
        raise ToolError(f"A person denied this call. {decision.reason}".strip())


async def _check_against_schema(call: ToolCall, tool: AgentTool) -> None:
    from agentd.output_schema import conform, schema_problem  # slow to import

    try:
        if not schema_problem(tool.schema):
            await asyncio.to_thread(conform, as_text(call.input), tool.schema)
    except ValueError as miss:
        raise ToolError(f"Bad arguments: {miss}.") from None
