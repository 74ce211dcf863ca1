"""An agent's tool calls: whether each is allowed and approved, and how its result is stored."""

import asyncio
from itertools import islice, takewhile
from typing import Any

from agentd.actors.limits import MAX_OVERLAPPING_CALLS
from agentd.actors.records import Returned, Started, ToolCall
from agentd.errors import ToolError
from agentd.store.lease import LeaseEnded
from agentd.store.refusals import LeaseLost, Refused
from agentd.tools.tool import Effect, ToolResult
from agentd_worker.agent import Agent
from agentd_worker.tools.approval import needs_approval, require_approval
from agentd_worker.tools.invocation import AgentTool, Invocation
from agentd_worker.tools.offered import offered_tools
from agentd_worker.tools.workspace import INTERRUPTED


async def run_next_calls(agent: Agent) -> None:
    """Runs the next call of the reply. If it only reads, so do its neighbours that only read."""
    pending = list(islice(agent.conversation.calls_without_result.values(), MAX_OVERLAPPING_CALLS))
    tools = await offered_tools(agent) if len(pending) > 1 else {}
    reads = list(takewhile(lambda call: _can_overlap(agent, call, tools.get(call.name)), pending))
    if len(reads) < 2:
        agent.conversation.apply(await run_call(agent, pending[0]))
        return
    running = [asyncio.create_task(_carry_out(agent, call, None)) for call in reads]
    try:
        for call, task in zip(reads, running, strict=True):
            agent.conversation.apply(_store(agent, call, await task))
    except LeaseEnded:
        # A call before this one may have returned after the lease had ended. Its result is then in
        # the conversation and not in Redis, so the worker must not keep the conversation.
        raise LeaseLost from None
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


def _can_overlap(agent: Agent, call: ToolCall, tool: AgentTool | None) -> bool:
    """A call that waits for a runner or for a person ends the lease, so it goes alone."""
    if not tool or tool.effect is not Effect.READS or tool.outlives_worker:
        return False
    return not needs_approval(agent, call, tool)


async def run_call(agent: Agent, call: ToolCall, tool: AgentTool | None = None) -> Returned:
    """Gives the result, which is stored already or on its way.

    A `shell` step names its `tool`, which then needs no approval. A model's is looked up.
    """
    return _store(agent, call, await _carry_out(agent, call, tool))


def _store(agent: Agent, call: ToolCall, result: ToolResult | Returned) -> Returned:
    if isinstance(result, Returned):
        return result
    record = result.as_record(call.id)
    agent.lease.finish_tool(call, record, result.notices)
    return record


async def _carry_out(agent: Agent, call: ToolCall, tool: AgentTool | None) -> ToolResult | Returned:
    """Gives a record if the tool has stored its result itself."""
    has_started = call.id in agent.conversation.started
    invocation = Invocation(agent, call, is_announced=has_started)
    try:
        chosen = tool or await _find(agent, call, has_started=has_started)
        arguments = chosen.parse(call.input)
        if not tool and not has_started:
            await require_approval(agent, call, chosen)
        if chosen.effect is Effect.ATOMIC:
            return (await chosen.run(arguments, invocation)).as_record(call.id)
        return await _run(chosen, arguments, invocation, has_started=has_started)
    except (ToolError, Refused) as error:
        invocation.announce()
        return ToolResult.error(str(error), failure=str(error) if tool else None)


async def _find(agent: Agent, call: ToolCall, *, has_started: bool) -> AgentTool:
    tools = await offered_tools(agent)
    if call.name in tools:
        return tools[call.name]
    if has_started:
        raise ToolError(INTERRUPTED)
    raise ToolError(f"You have no tool {call.name}. Yours are: {', '.join(tools) or 'none'}.")


async def _run(
    tool: AgentTool, arguments: Any, invocation: Invocation, *, has_started: bool
) -> ToolResult:
    if has_started and tool.effect is Effect.AT_MOST_ONCE and not tool.outlives_worker:
        return ToolResult.error(INTERRUPTED, failure="interrupted")
    async with tool.slot(invocation):
        if not has_started:
            await _start(tool, invocation)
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
