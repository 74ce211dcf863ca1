"""What comes between an isolated actor's answer and its end: the merge, or the branch's commit."""

import textwrap
from contextlib import suppress
from functools import partial

from agentd.actors.blueprint import Setup
from agentd.actors.records import ToolCall
from agentd.changes.copies import branch
from agentd.changes.copies.merge import Merge
from agentd.changes.copies.record import Trial
from agentd.errors import AgentdError, ToolError
from agentd.store import merges, queries
from agentd.store.lease import Lease
from agentd.text import one_line, well_formed
from agentd.tools.copy_workspace import files_of
from agentd.tools.run_workspace import RunWorkspace
from agentd.tools.threads import in_a_thread
from agentd.tools.tool import ToolResult
from agentd_worker.agent import Agent
from agentd_worker.context import WorkerContext
from agentd_worker.conversation.state import Conversation
from agentd_worker.conversation.system_prompt import instructions
from agentd_worker.tools.invocation import Invocation
from agentd_worker.tools.workspace import workspace_tools

_VERIFY_SECONDS = 600
_LONGEST_SUBJECT = 72
_MOST_NAMED = 20


async def take_merge_turn(lease: Lease, worker: WorkerContext, setup: Setup) -> None:
    """Any worker can enter it again: the actor's row and its copy's record say where it stands."""
    run = worker.toolbox.of_run(lease.actor.run, setup)
    try:
        if lease.actor.merge == "committing":
            await _commit(lease, run, str(setup.branch))
        else:
            conversation = Conversation(0, lease.settings.model.window)
            await _merge(Agent(lease, conversation, setup, worker, lease.calls), run)
    except (AgentdError, ToolError, OSError) as error:
        done = "committed" if lease.actor.merge == "committing" else "merged"
        await lease.fail(well_formed(f"its work could not be {done}: {error}"))


async def _merge(agent: Agent, run: RunWorkspace) -> None:
    lease, actor = agent.lease, agent.lease.actor
    merge = await in_a_thread(lambda: Merge(run.copies, actor.id, actor.merge_attempts))
    trial = await in_a_thread(merge.earlier_trial)
    if actor.merge == "trying":
        trial = await _try(agent, run, merge, trial)
    assert trial
    if objection := trial.objection:
        notice = instructions(f"merge_{objection.reason}").replace("{details}", objection.details)
        await merges.end_merge(lease, objection.reason, objection.summary, explanation=notice)
        return
    period = await merges.land_merge(lease)
    notices: list[str] = []
    if await in_a_thread(partial(_land, run, merge, period, notices)):
        await merges.end_merge(lease, "merged", _summary(trial), notices=notices)
        with suppress(AgentdError, OSError):  # it is tried again when the run stops
            await in_a_thread(partial(run.copies.shelve, actor.id))
    else:
        await merges.end_merge(lease, "again", "Its parent's files changed just then.")


async def _try(agent: Agent, run: RunWorkspace, merge: Merge, earlier: Trial | None) -> Trial:
    """Looks for conflicts, and then runs `verify`."""
    trial = earlier or await in_a_thread(
        lambda: merge.try_out(files_of(run, merge.target).protections(fresh=True))
    )
    if trial.objection or not (command := agent.lease.settings.verify):
        return trial
    # A runner goes on with its call while the lease is given up. A command of our own has died.
    if agent.runs_tools_here or not await in_a_thread(merge.is_prepared_to_verify):
        await in_a_thread(lambda: merge.prepare_to_verify(trial))
    result = await _verify(agent, command, merge.copy_to_verify)
    await in_a_thread(merge.clean_up)
    if not result.is_error:
        return trial
    cause = str(result.failure).partition(" from `")[0]  # less the advice that is for a step
    failure = f"`{command}` failed ({cause}):"
    return await in_a_thread(lambda: merge.fail_verification(trial, failure, result.text))


async def _verify(agent: Agent, command: str, copy_id: str) -> ToolResult:
    tools = workspace_tools(on_a_runner=not agent.runs_tools_here, as_step=True)
    [bash] = (tool for tool in tools if tool.name == "bash")
    arguments = {"command": command, "timeout": _VERIFY_SECONDS}
    call = ToolCall(f"verify-{agent.lease.actor.merge_attempts}", bash.name, arguments)
    return await bash.run(None, Invocation(agent, call, is_announced=True, copy=copy_id))


def _land(run: RunWorkspace, merge: Merge, period: int, notices: list[str]) -> bool:
    """A merge is guarded as a command is, since two of them could put a repository together."""
    target = files_of(run, merge.target)
    with (
        target.changing(period, notices, is_command=True) as mark,
        target.disarming(target.protections(fresh=True), mark, notices),
    ):
        return merge.land()


def _summary(trial: Trial) -> str:
    files = [path for path, change in trial.changes.items() if change.concerns_a_file]
    return well_formed(f"Merged {', '.join(files[:_MOST_NAMED]) or 'no changes'}.")


async def _subject_of_the_commit(lease: Lease, root_id: str) -> str:
    """The first line of the task, or else the name of the run."""
    if await queries.actor_field(lease.redis, root_id, "kind") == "agent":
        task, _ = await queries.task_and_children(lease.redis, root_id)
        first_line = one_line(task.lstrip("# \r\n").partition("\n")[0])
        if subject := textwrap.shorten(first_line, _LONGEST_SUBJECT, placeholder="...").rstrip("."):
            return subject
    return f"Apply {await queries.actor_field(lease.redis, root_id, 'name')}"


async def _commit(lease: Lease, run: RunWorkspace, name: str) -> None:
    run_id = lease.actor.run
    root_id = str(await queries.run_field(lease.redis, run_id, "root"))
    subject = await _subject_of_the_commit(lease, root_id)
    message = f"{subject}\n\nThese are the changes of the agentd run {run_id}.\n"
    files = await in_a_thread(lambda: branch.commit(run.copies, name, message))
    done = "Committed the changes on" if files else "Nothing changed, so nothing is committed on"
    await merges.end_commit(
        lease, name, files, f"{done} the branch {name}. Your files are as they were."
    )
