"""Recording an earlier run's replies, so that a new run can have them for free."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from agentd.actors import events
from agentd.actors.blueprint import Definition
from agentd.actors.events import ActorCreated, Event
from agentd.actors.money import nanos
from agentd.actors.records import Compacted, Continued, Opened, PromptChanged, Record, Replied
from agentd.actors.told import Told, comes_from_the_model
from agentd.backend import Backend, find
from agentd.errors import AgentdError
from agentd.store import queries
from agentd.store.connection import Connection
from agentd.store.encoding import json_text
from agentd.store.recording import RecordedReply, Recording, histories
from agentd.store.refusals import refusal

_AT_ONCE = 50  # histories in one read


async def with_reuse(backend: Backend, definition: Definition, earlier: str) -> Definition:
    """`earlier` is a run's id, the beginning of one, or `last`."""
    if earlier.strip().lower() == "last":
        run_id = await _last_run(backend, definition.root.name)
    else:
        run_id = (await find(backend, earlier)).run_id
    recording = await _record(await backend.connection(run_id), run_id)
    return replace(definition, recording=recording.fields)


async def _last_run(backend: Backend, name: str) -> str:
    """The latest of that name, or else the latest of all. Follow-ups are passed over."""
    starts = [run.first for run in await backend.runs() if backend.is_stored(run.first.run_id)]
    starts.sort(key=lambda start: (start.name == name, start.timestamp), reverse=True)
    for start in starts:
        [history] = await histories(await backend.connection(start.run_id), [start.actor_id])
        if not _is_a_follow_up(history):
            return start.run_id
    raise AgentdError("There is no earlier run to reuse. Run it once without --reuse.")


def _is_a_follow_up(history: list[Record]) -> bool:
    return any(isinstance(record, Continued) for record in history)


async def _record(redis: Connection, run_id: str) -> Recording:
    run_events: list[Event] = []
    while page := await queries.events(redis, run_id, len(run_events)):
        run_events += page
    actors = [e for e in run_events if isinstance(e, ActorCreated) and e.kind != "shell"]
    if not (root_id := await queries.run_field(redis, run_id, "root")):
        raise refusal("unknown_run", run_id)
    ended = (event for event in run_events if isinstance(event, events.ActorEnded))
    failed = {event.actor_id for event in ended if event.status == "failed"}
    workflows = {actor.child_id for actor in actors if actor.kind == "workflow"}
    # Of the tries of a workflow's step, the one that worked is matched first.
    actors.sort(key=lambda actor: actor.parent_id in workflows and actor.child_id in failed)
    recording, costs = Recording(run_id, root_id), _costs(run_events)
    agents = [actor for actor in actors if actor.kind == "agent"]
    for actor in actors:
        if actor.kind == "workflow" and actor.parent_id:
            recording.add_child(actor.parent_id, actor.child_id, [actor.name, actor.item or ""])
    for start in range(0, len(agents), _AT_ONCE):
        some = agents[start : start + _AT_ONCE]
        found = await histories(redis, [agent.child_id for agent in some])
        for agent, history in zip(some, found, strict=True):
            _add_agent(recording, agent, history, costs[agent.child_id], agent.child_id in failed)
    return recording


def _add_agent(
    recording: Recording, agent: ActorCreated, history: list[Record], costs: list[int], failed: bool
) -> None:
    if agent.parent_id and history and isinstance(history[0], Opened):
        task = history[0].messages[0]
        asked = [agent.name, task.payload, json_text(task.context) if task.context else ""]
        recording.add_child(agent.parent_id, agent.child_id, asked)
    prompts = [record for record in history if isinstance(record, PromptChanged)]
    if failed:
        recording.add_reason_for_none(agent.child_id, "failed")
    elif _is_a_follow_up(history):
        recording.add_reason_for_none(agent.child_id, "messages")  # it had heard more than its task
    elif prompts and not prompts[0].digest:
        recording.add_reason_for_none(agent.child_id, "older_release")
    else:
        recording.add_replies(agent.child_id, _replies(history, iter(costs)))


def _replies(history: list[Record], costs: Iterator[int]) -> Iterator[RecordedReply]:
    told = Told()
    for record in history:
        if comes_from_the_model(record):
            cost = next(costs, 0) if isinstance(record, Replied | Compacted) else None
            yield RecordedReply(told.digests({}), Raw(msgspec.json.encode(_portable(record))), cost)
        told.apply(record)


def _portable(record: Record) -> Record:
    """Thinking is bound to the request that it answered, and the figures describe that request."""
    if isinstance(record, Replied):
        return replace(record, content=record.without_thinking, tokens=0, size=0)
    return record


def _costs(run_events: list[Event]) -> defaultdict[str, list[int]]:
    """Of each actor's replies. What a reply that was cut off had cost goes with the next."""
    costs, wasted = defaultdict[str, list[int]](list), defaultdict[str, float](float)
    for event in run_events:
        if isinstance(event, events.ModelReused):
            costs[event.actor_id].append(nanos(event.saved_usd))
        elif isinstance(event, events.ModelCalled) and event.stop_reason == "max_tokens":
            wasted[event.actor_id] += event.cost_usd
        elif isinstance(event, events.ModelCalled):
            costs[event.actor_id].append(nanos(event.cost_usd + wasted.pop(event.actor_id, 0)))
    return costs
