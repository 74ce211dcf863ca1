"""The built-in tools as an agent has them: run on this worker, or on a toolchain's runner."""

from dataclasses import replace
from functools import cache, partial
from typing import Any, cast

import msgspec

from agentd.tools.builtin import builtin_tools
from agentd.tools.call_context import WorkspaceCall
from agentd.tools.tool import ToolResult
from agentd_worker.tools.invocation import AgentTool, Invocation

INTERRUPTED = (
    "interrupted: this call was under way when its process stopped. It may have partly run, and"
    " was not run again. Check what it did before you repeat it."
)


@cache
def workspace_tools(*, on_a_runner: bool, as_step: bool = False) -> tuple[AgentTool, ...]:
    """With `as_step`, they are for a workflow's `shell` step."""
    run = partial(_run, as_step=as_step)
    tools = cast(list[AgentTool], builtin_tools().values())  # `run` is all that has the context
    return tuple(replace(tool, run=run, outlives_worker=on_a_runner) for tool in tools)


async def _run(_: Any, invocation: Invocation, *, as_step: bool) -> ToolResult:
    agent, name = invocation.agent, invocation.call.name
    lease = agent.lease
    call = WorkspaceCall(
        tool=name,
        input=invocation.call.input,
        run_id=lease.actor.run,
        workspace=lease.settings.workspace,
        files=lease.capabilities.files,
        network=lease.capabilities.network,
        env=lease.settings.env,
        setup=msgspec.structs.replace(agent.setup, script=None),
        seen=agent.conversation.seen if builtin_tools()[name].changes_files else {},
        period=invocation.period,
        as_step=as_step,
    )
    if agent.runs_tools_here:
        return await agent.worker.toolbox.run(call)
    return await _on_a_runner(invocation, call)


async def _on_a_runner(invocation: Invocation, call: WorkspaceCall) -> ToolResult:
    """Ends the lease while the runner works, and is entered again when it has done."""
    from agentd.store.runner_queue import PATIENCE  # RQ is slow to import

    lease, call_id = invocation.agent.lease, invocation.call.id
    toolchain = lease.settings.toolchain
    state = await lease.dispatch_call(call_id, call, patience=PATIENCE, enqueued=False)
    if state.enqueue:
        await invocation.agent.worker.runner_queue.enqueue(toolchain, lease.actor.id, call_id)
        state = await lease.dispatch_call(call_id, call, patience=PATIENCE, enqueued=True)
    if state.outcome:
        return msgspec.json.decode(state.outcome, type=ToolResult)
    if state.overdue == "claimed":
        return ToolResult.error(INTERRUPTED, failure="interrupted: its runner was lost")
    missing = f"no `agentd runner --toolchain {toolchain}` took this call within a minute"
    return ToolResult.error(f"Not run: {missing}", failure=missing)
