"""One tool call of an agent: whether it is allowed and approved, and how its result is stored."""

from typing import Any

from agentd.actors.records import Returned, Started, ToolCall
from agentd.actors.tool_names import covers
from agentd.errors import ToolError
from agentd.store.refusals import Refused
from agentd.tools.tool import Effect, ToolResult
from agentd_worker.agent import Agent
from agentd_worker.tools.invocation import AgentTool, Invocation
from agentd_worker.tools.offered import offered_tools
from agentd_worker.tools.workspace import INTERRUPTED


async def run_call(agent: Agent, call: ToolCall, tool: AgentTool | None = None) -> Returned:
    """Gives the result, which is stored already or on its way.

    A `shell` step names its `tool`, which then needs no approval. A model's is looked up.
    """
    has_started = call.id in agent.conversation.started
    invocation = Invocation(agent, call, is_announced=has_started)
    try:
        chosen = tool or await _find(agent, call, has_started=has_started)
        arguments = chosen.parse(call.input)
        if not tool and not has_started:
            await _require_approval(agent, call, chosen)
        if chosen.effect is Effect.ATOMIC:
            return (await chosen.run(arguments, invocation)).as_record(call.id)
        result = await _run(chosen, arguments, invocation, has_started=has_started)
    except (ToolError, Refused) as error:
        invocation.announce()
        result = ToolResult.error(str(error), failure=str(error) if tool else None)
    record = result.as_record(call.id)
    agent.lease.finish_tool(call, record, result.notices)
    return record


async def _find(agent: Agent, call: ToolCall, *, has_started: bool) -> AgentTool:
    tools = await offered_tools(agent)
    if call.name in tools:
        return tools[call.name]
    if has_started:
        raise ToolError(INTERRUPTED)
    raise ToolError(f"You have no tool {call.name}. Yours are: {', '.join(tools) or 'none'}.")


async def _require_approval(agent: Agent, call: ToolCall, tool: AgentTool) -> None:
    """A call that needs a person's approval ends the lease here, until that person has decided."""
    if not any(covers(agent.lease.settings.approve, name) for name in (tool.name, *tool.aliases)):
        return
    if call.id not in agent.conversation.decisions:
        await agent.lease.ask_approval(call)
    if not (decision := agent.conversation.decisions[call.id]).approved:
        raise ToolError(f"A person denied this call. {decision.reason}".strip())


async def _run(
    tool: AgentTool, arguments: Any, invocation: Invocation, *, has_started: bool
) -> ToolResult:
    if not has_started:
        await _start(tool, invocation)
    elif not tool.outlives_worker:
        return ToolResult.error(INTERRUPTED, failure="interrupted")
    return await tool.run(arguments, invocation)


async def _start(tool: AgentTool, invocation: Invocation) -> None:
    """Waits until the reply is stored. With `Started` stored too, no crash repeats the call."""
    agent, call = invocation.agent, invocation.call
    await agent.hand_back_if_due()
    must_not_repeat = tool.effect is Effect.AT_MOST_ONCE or tool.outlives_worker
    record = Started(call.id) if must_not_repeat else None
    invocation.period = await agent.lease.start_tool(call, record, changes_files=tool.changes_files)
    invocation.is_announced = True
    if record:
        agent.conversation.apply(record)
