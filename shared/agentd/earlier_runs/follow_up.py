"""The definition of a run that goes on from the conversation of a finished agent."""

from msgspec.structs import replace

from agentd.actors.blueprint import Blueprint, Definition, History, Settings
from agentd.actors.limits import MAX_BYTES, TOO_LARGE
from agentd.actors.records import Continued, PromptChanged, Replied
from agentd.errors import AgentdError
from agentd.store import encoding, queries
from agentd.store.connection import Connection
from agentd.store.refusals import refusal
from agentd.text import well_formed


async def follow_up_definition(
    redis: Connection, run_id: str, actor_id: str, text: str, cost_limit: float | None
) -> Definition:
    """Its root starts with a copy of that agent's history, so the agent can be continued again."""
    text = well_formed(text)
    if not text.strip():
        raise AgentdError("The text is empty. Say what the agent should do next.")
    if len(text.encode()) > MAX_BYTES:
        raise AgentdError(f"The text is {TOO_LARGE}.")
    agent = await _finished_agent(redis, run_id, actor_id)
    [behavior] = await queries.behaviors(redis, [actor_id])
    if cost_limit is None:
        cost_limit = await _cost_limit(redis, actor_id)
    settings, is_unmerged = await _isolation(redis, actor_id, agent.settings)
    root = replace(
        agent,
        settings=settings,
        capabilities=replace(agent.capabilities, cost_limit=cost_limit),
        behavior=behavior,
        task=text,
        history=await _history(redis, actor_id, is_unmerged=is_unmerged),
    )
    setup = replace(
        await queries.setup(redis, run_id),
        workspace=root.settings.workspace,
        files=root.capabilities.files,
        earlier_run=run_id,
    )
    notice = f"The changes of {actor_id} were never merged, so this run starts without them."
    return Definition(root, setup, (notice,) if is_unmerged else ())


async def _finished_agent(redis: Connection, run_id: str, actor_id: str) -> Blueprint:
    if await queries.actor_field(redis, actor_id, "run") != run_id:
        raise refusal("unknown_actor", actor_id)
    actor = await queries.blueprint(redis, actor_id)
    if actor.kind != "agent":
        kind = "a shell step" if actor.kind == "shell" else f"a {actor.kind}"
        raise AgentdError(
            f"{actor_id} is {kind}, which has no conversation. Name one of the run's agents:"
            f" `agentd show {run_id}` lists them."
        )
    state = await queries.actor_field(redis, actor_id, "state")
    if state not in ("completed", "failed", "cancelled"):
        raise AgentdError(
            f"{actor_id} has not finished. To talk to it: agentd send {actor_id} TEXT"
        )
    return actor


async def _isolation(redis: Connection, actor_id: str, settings: Settings) -> tuple[Settings, bool]:
    """An agent that worked in an ancestor's copy stays isolated as that ancestor was.

    Also gives whether its changes have stayed in that copy, or in one around it.
    """
    is_unmerged = False
    owner = await queries.actor_field(redis, actor_id, "copy")
    while owner:
        theirs = (await queries.blueprint(redis, owner)).settings
        is_scratch = theirs.isolation == "scratch"
        if is_scratch or not settings.isolation:
            settings = replace(settings, isolation=theirs.isolation, verify=theirs.verify)
        is_unmerged |= is_scratch or await queries.actor_field(redis, owner, "state") != "completed"
        owner = await queries.actor_field(redis, owner, "parent_copy")
    return settings, is_unmerged


async def _history(redis: Connection, actor_id: str, *, is_unmerged: bool) -> History:
    records = await queries.history(redis, actor_id)
    if not any(isinstance(record, PromptChanged) for record in records):
        raise AgentdError(f"{actor_id} ended before it had a conversation. Run its task again.")
    replies = sum(isinstance(record, Replied) for record in records)
    records.append(Continued(actor_id, replies, is_unmerged))
    start = await queries.actor_field(redis, actor_id, "start")
    return History(tuple(map(encoding.json_text, records)), int(start or 0))


async def _cost_limit(redis: Connection, actor_id: str) -> float | None:
    """Its own, or else the nearest one above it."""
    account = await queries.actor_field(redis, actor_id, "account")
    return (await queries.blueprint(redis, account or actor_id)).capabilities.cost_limit
