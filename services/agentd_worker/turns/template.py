"""Before an agent's first call: the commands and the files that its task names are filled in."""

from msgspec.structs import replace

from agentd.actors.blueprint import TEMPLATE
from agentd.actors.records import Opened, Record, Returned, ToolCall
from agentd.placeholders import fill
from agentd_worker.agent import Agent
from agentd_worker.tools.dispatch import run_call
from agentd_worker.tools.invocation import AgentTool, Invocation
from agentd_worker.tools.workspace import workspace_tools


async def fill_in_task(agent: Agent, history: list[Record]) -> None:
    """Opens the turn again with the finished task, if `history` begins with a template.

    Each command is a stored call, so after a crash or an approval none runs twice.
    """
    opened = history[0] if history else None
    if not isinstance(opened, Opened) or TEMPLATE not in opened.messages[0].context:
        return
    task, *others = opened.messages
    context = dict(task.context)
    template = context.pop(TEMPLATE)
    filled = fill(task.payload, template["input"], template["folder"])
    done = {record.call_id: record for record in history if isinstance(record, Returned)}
    text = ""
    for index, part in enumerate(filled.parts):
        if isinstance(part, str):
            text += part
        else:
            call = ToolCall(f"inline-{index}", "bash", {"command": part.text})
            text += (done.get(call.id) or await _run(agent, call)).text
    for index, path in enumerate(filled.files):
        call = ToolCall(f"mention-{index}", "read", {"path": path})
        result = done.get(call.id) or await _read(agent, call)
        if not result.is_error and not result.attachments:
            context[f"@{path}"] = result.text
    task = replace(task, payload=text.rstrip(), context=context)
    agent.note(replace(opened, messages=[task, *others], forget=True), restart=True)


async def _run(agent: Agent, call: ToolCall, tool: AgentTool | None = None) -> Returned:
    result = await run_call(agent, call, tool)
    agent.conversation.apply(result)
    return result


async def _read(agent: Agent, call: ToolCall) -> Returned:
    """Most words after an @ name no file, so these reads are not reported as calls that failed."""
    tools = workspace_tools(on_a_runner=not agent.runs_tools_here)
    [read] = (tool for tool in tools if tool.name == "read")
    if not agent.runs_tools_here:  # a runner is reached only through a stored call
        return await _run(agent, call, read)
    return (await read.run(read.parse(call.input), Invocation(agent, call))).as_record(call.id)
