"""The one turn of a `shell` step: a command in the sandbox, and no model."""

import asyncio

from agentd.actors.records import Opened, Record, Returned, ToolCall
from agentd_worker.agent import Agent
from agentd_worker.tools.workspace import run_world_tool


async def take_shell_turn(agent: Agent, history: list[Record]) -> None:
    lease, settings = agent.lease, agent.lease.settings
    opened, *_ = history
    assert isinstance(opened, Opened)
    limit = {"timeout": min(settings.timeout, 86_400)} if settings.timeout else {}
    call = ToolCall("shell", "bash", {"command": opened.messages[0].payload, **limit})
    stored = history[-1]
    result = (
        stored if isinstance(stored, Returned) else await run_world_tool(agent, call, as_step=True)
    )
    if result.is_error:
        return await lease.fail(result.failure or "failed", result.text)
    if settings.output_schema is None:
        return await lease.answer(result.text, as_json=False)
    from agentd.output_schema import conform  # slow to import

    try:
        value = await asyncio.to_thread(conform, result.text, settings.output_schema)
    except ValueError as miss:
        return await lease.fail(f"output_schema: {miss}", result.text)
    return await lease.answer(value, as_json=True)
