"""Python functions as a source of tools. Their calls go to the programs that serve them."""

from functools import partial
from itertools import dropwhile, islice, takewhile
from typing import Any

import msgspec

from agentd.actors.functions import FunctionCall, FunctionSpec
from agentd.actors.limits import MAX_OVERLAPPING_CALLS
from agentd.actors.records import ToolCall
from agentd.store.encoding import json_text
from agentd.tools.tool import Effect, Tool, ToolResult
from agentd_worker.agent import Agent
from agentd_worker.tools.invocation import AgentTool, Invocation
from agentd_worker.tools.workspace import INTERRUPTED

_EFFECTS = {
    "read_only": Effect.READS,
    "idempotent": Effect.IDEMPOTENT,
    "at_most_once": Effect.AT_MOST_ONCE,
}


def function_tools(agent: Agent, whitelist: tuple[str, ...]) -> list[AgentTool]:
    allowed = set(whitelist).intersection(agent.lease.capabilities.tools)
    return [
        _as_tool(agent, spec) for spec in agent.lease.settings.functions if spec.name in allowed
    ]


def _as_tool(agent: Agent, spec: FunctionSpec) -> AgentTool:
    """A call that is safe to repeat needs no claim, so a function of this process runs at once."""
    runs_here = spec.effect != "at_most_once" and spec.name in agent.worker.functions.by_name
    return Tool(
        name=spec.name,
        description=spec.description,
        schema=spec.schema,
        effect=_EFFECTS[spec.effect],
        run=_run_here if runs_here else partial(_run_elsewhere, spec),
        outlives_worker=not runs_here,
    )


async def _run_here(_: Any, invocation: Invocation) -> ToolResult:
    call = _request(invocation.agent, invocation.call)
    return await invocation.agent.worker.functions.by_name[call.function].serve(call)


async def _run_elsewhere(spec: FunctionSpec, _: Any, invocation: Invocation) -> ToolResult:
    """Ends the lease while the function runs, and is entered again when it has returned."""
    agent, first = invocation.agent, invocation.call
    calls = [first, *_reads_after(agent, first)] if spec.effect == "read_only" else [first]
    requests = [_request(agent, call) for call in calls]
    reply = await agent.lease.request(
        "call_function",
        calls=[{"id": r.id, "name": r.function, "request": json_text(r)} for r in requests],
        repeatable=spec.effect != "at_most_once",
    )
    if reply.get("interrupted"):
        return ToolResult.error(INTERRUPTED, failure="interrupted: its program was lost")
    return msgspec.json.decode(reply["result"], type=ToolResult)


def _reads_after(agent: Agent, first: ToolCall) -> list[ToolCall]:
    """The calls that follow it in its reply and can run beside it."""
    settings = agent.lease.settings
    reads = {
        tool.name
        for tool in function_tools(agent, agent.conversation.behavior.tools)
        if tool.effect is Effect.READS and tool.outlives_worker
    }.difference(settings.approve)
    pending = dropwhile(
        lambda c: c.id != first.id, agent.conversation.calls_without_result.values()
    )
    return list(
        takewhile(lambda call: call.name in reads, islice(pending, 1, MAX_OVERLAPPING_CALLS))
    )


def _request(agent: Agent, call: ToolCall) -> FunctionCall:
    actor = agent.lease.actor
    unique = f"{actor.id}-{agent.lease.calls}-{call.id}"  # some servers repeat their call ids
    return FunctionCall(unique, call.name, call.input, actor.run, actor.id, agent.setup.data)
