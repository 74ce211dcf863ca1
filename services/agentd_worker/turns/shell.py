"""The one turn of a `shell` step: a command in the sandbox, and no model."""

import asyncio

from agentd.actors.records import Opened, Record, Returned, ToolCall
from agentd_worker.agent import Agent
from agentd_worker.tools.dispatch import run_call
from agentd_worker.tools.workspace import workspace_tools

_LONGEST_COMMAND = 86_400  # seconds


async def take_shell_turn(agent: Agent, history: list[Record]) -> None:
    lease, last = agent.lease, history[-1]
    result = last if isinstance(last, Returned) else await _run_command(agent, history[0])
    if result.is_error:
        await lease.fail(result.failure or "failed", result.text)
    elif lease.settings.output_schema is None:
        await lease.answer(result.text, as_json=False)
    else:
        await _answer_in_json(agent, result.text)


async def _run_command(agent: Agent, opened: Record) -> Returned:
    assert isinstance(opened, Opened)
    arguments = {"command": opened.messages[0].payload}
    if timeout := agent.lease.settings.timeout:
        arguments["timeout"] = min(timeout, _LONGEST_COMMAND)
    tools = workspace_tools(on_a_runner=not agent.runs_tools_here, as_step=True)
    [bash] = (tool for tool in tools if tool.name == "bash")
    return await run_call(agent, ToolCall("shell", bash.name, arguments), bash)


async def _answer_in_json(agent: Agent, output: str) -> None:
    from agentd.output_schema import conform  # slow to import

    try:
        value = await asyncio.to_thread(conform, output, agent.lease.settings.output_schema or {})
    except ValueError as miss:
        await agent.lease.fail(f"output_schema: {miss}", output)
    else:
        await agent.lease.answer(value, as_json=True)
