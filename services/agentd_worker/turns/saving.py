"""A workflow's turn that writes the results of a step to a file."""

import os
from pathlib import Path

from msgspec.structs import replace

from agentd.actors.records import ToolCall
from agentd.store import queries
from agentd.store.lease import Lease
from agentd.text import well_formed
from agentd.tools.threads import in_a_thread
from agentd.workflows.saving import Save, content_of
from agentd_worker.agent import Agent
from agentd_worker.context import WorkerContext
from agentd_worker.conversation.state import Conversation
from agentd_worker.tools.dispatch import run_call
from agentd_worker.tools.workspace import workspace_tools


async def write_results(lease: Lease, worker: WorkerContext, save: Save) -> str | None:
    """Gives the reason for which the workflow fails, if the results could not go where they should.

    They are then set aside, since they have been paid for.
    """
    path = save.stage.path
    problem = path and await _write(lease, worker, save, path)
    if path and not problem:
        return None
    run = worker.toolbox.of_run(lease.actor.run, await worker.setup(lease.actor.run))
    folder = Path(run.site.watcher_home, "actors", lease.actor.id)  # out of actors' reach
    try:
        aside = await in_a_thread(lambda: _set_aside(save, folder))
    except OSError as error:
        aside = f"no file, since {folder} cannot be written ({error.strerror})"
    if not problem:
        return save.too_large(aside)
    return (
        f'step "{save.stage.step.name}" could not be saved: {problem} Its results are in {aside}.'
    )


async def _write(lease: Lease, worker: WorkerContext, save: Save, path: str) -> str | None:
    """Calls `write` under the workflow's own `files`. After a crash it simply writes again."""
    own = await queries.blueprint(lease.redis, lease.actor.id)  # a workflow's lease comes without
    lease.settings, lease.capabilities = replace(own.settings, toolchain="base"), own.capabilities
    conversation = Conversation(lease.actor.length, own.settings.model.window)
    agent = Agent(lease, conversation, await worker.setup(lease.actor.run), worker, lease.calls)
    content = await in_a_thread(lambda: content_of(save.stage, path))
    call = ToolCall(save.stage.step.name, "write", {"path": path, "content": content})
    [write] = (tool for tool in workspace_tools(on_a_runner=False) if tool.name == call.name)
    result = await run_call(agent, call, write)
    return result.text if result.is_error else None


def _set_aside(save: Save, folder: Path) -> str:
    """Only their owner can read them, as with the events."""
    file = folder / ("result.txt" if save.stage.step.for_each is None else "results.jsonl")
    folder.mkdir(parents=True, exist_ok=True)
    with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as stream:
        stream.write(content_of(save.stage, file.name).encode())
    return well_formed(str(file))
