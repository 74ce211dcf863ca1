"""The built-in tools as an agent has them: run on this worker, or on a toolchain's runner."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, cast

import msgspec

from agentd.tools.builtin import builtin_tools
from agentd.tools.call_context import WorkspaceCall
from agentd.tools.tool import ToolResult
from agentd_worker.agent import Agent
from agentd_worker.tools.invocation import AgentTool, Invocation

_SLOT_CHECK_SECONDS = 1.0
INTERRUPTED = (
    "interrupted: this call was under way when its process stopped. It may have partly run, and"
    " was not run again. Check what it did before you repeat it."
)


@cache
def workspace_tools(*, on_a_runner: bool, as_step: bool = False) -> tuple[AgentTool, ...]:
    """With `as_step`, they are for a workflow's `shell` step."""
    run = partial(_run, as_step=as_step)
    tools = cast(list[AgentTool], builtin_tools().values())  # `run` is all that has the context
    if not on_a_runner:
        tools = [replace(t, slot=_command_slot) if t.needs_sandbox else t for t in tools]
    return tuple(replace(tool, run=run, outlives_worker=on_a_runner) for tool in tools)


@asynccontextmanager
async def _command_slot(invocation: Invocation) -> AsyncIterator[None]:
    agent, slots = invocation.agent, invocation.agent.worker.toolbox.command_slots
    if slots.locked():
        await _queue_for(slots, agent)
    else:
        await slots.acquire()
    try:
        agent.lease.post("take_slot")
        yield
    finally:
        slots.release()


async def _queue_for(slots: asyncio.Semaphore, agent: Agent) -> None:
    """An interrupt or a shutdown ends the lease here, with the command not yet started."""
    acquiring, is_first = asyncio.create_task(slots.acquire()), True
    try:
        while not (await asyncio.wait([acquiring], timeout=_SLOT_CHECK_SECONDS))[0]:
            await agent.hand_back_if_due()
            await agent.lease.request("await_slot", is_first=is_first)
            is_first = False
    except BaseException:
        if not acquiring.cancel():
            slots.release()
        raise


async def _run(_: Any, invocation: Invocation, *, as_step: bool) -> ToolResult:
    agent, name = invocation.agent, invocation.call.name
    lease, known = agent.lease, agent.conversation.known_instructions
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
        known_instructions=known if lease.settings.project_instructions else None,
        period=invocation.period,
        copy=invocation.copy or lease.actor.copy,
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
    dispatch = partial(lease.dispatch_call, call_id, call, patience=PATIENCE)
    state = await dispatch(enqueued=False)
    if state.enqueue:
        await invocation.agent.worker.runner_queue.enqueue(toolchain, lease.actor.id, call_id)
        state = await dispatch(enqueued=True)
    if state.outcome:
        return msgspec.json.decode(state.outcome, type=ToolResult)
    if state.overdue == "claimed":
        return ToolResult.error(INTERRUPTED, failure="interrupted: its runner was lost")
    missing = f"no `agentd runner --toolchain {toolchain}` has been alive for a minute"
    return ToolResult.error(f"Not run: {missing}", failure=missing)
