"""Getting a file or shell tool run, on this worker or on a toolchain's runner."""

import msgspec
from msgspec.structs import replace

from agentd.actors.records import Returned, Started, ToolCall
from agentd.tools.calls import CHANGING_TOOLS, Outcome, Request
from agentd_worker.agent import Agent

INTERRUPTED = (
    "interrupted: this call was under way when its process stopped. It may have partly run, and"
    " was not run again. Check what it did before you repeat it."
)


async def run_world_tool(agent: Agent, call: ToolCall, *, as_step: bool = False) -> Returned:
    """Gives the result, which is on its way to the store."""
    lease, conversation = agent.lease, agent.conversation
    request = Request(
        tool=call.name,
        input=call.input,
        run_id=lease.actor.run,
        workspace=lease.settings.workspace,
        files=lease.capabilities.files,
        network=lease.capabilities.network,
        env=lease.settings.env,
        setup=replace(agent.setup, script=None),
        seen=conversation.seen if call.name in CHANGING_TOOLS else {},
        as_step=as_step,
    )
    fresh = call.id not in conversation.started
    if fresh:
        once = call.name in CHANGING_TOOLS or not agent.runs_tools_here
        period = await start(agent, call, once=once, changes_files=call.name in CHANGING_TOOLS)
        request = replace(request, period=period)
    if not agent.runs_tools_here:
        outcome = await _on_a_runner(agent, call, request)
    elif fresh:
        outcome = await agent.worker.toolbox.run(request)
    else:
        outcome = Outcome(INTERRUPTED, is_error=True, failure="interrupted")
    result = Returned(
        call.id, outcome.text, outcome.is_error, seen=outcome.seen, failure=outcome.failure
    )
    lease.finish_tool(call, result, outcome.notices)
    return result


async def start(agent: Agent, call: ToolCall, *, once: bool, changes_files: bool = False) -> int:
    """Waits until the reply is stored. With `once`, a crash from here on never repeats the call."""
    await agent.hand_back_if_due()
    record = Started(call.id) if once else None
    period = await agent.lease.start_tool(call, record, changes_files=changes_files)
    if record:
        agent.conversation.apply(record)
    return period


async def _on_a_runner(agent: Agent, call: ToolCall, request: Request) -> Outcome:
    from agentd.store.runner_queue import PATIENCE

    lease, toolchain = agent.lease, agent.lease.settings.toolchain
    standing = await lease.dispatch_call(call.id, request, patience=PATIENCE, enqueued=False)
    if standing.enqueue:
        await agent.worker.jobs.enqueue(toolchain, lease.actor.id, call.id)
        standing = await lease.dispatch_call(call.id, request, patience=PATIENCE, enqueued=True)
    if standing.outcome:
        return msgspec.json.decode(standing.outcome, type=Outcome)
    if standing.overdue == "claimed":
        return Outcome(INTERRUPTED, is_error=True, failure="interrupted: its runner was lost")
    missing = f"no `agentd runner --toolchain {toolchain}` took this call within a minute"
    return Outcome(f"Not run: {missing}", is_error=True, failure=missing)
