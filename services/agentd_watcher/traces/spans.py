"""A run's spans, by the GenAI conventions: a pure fold over its events, which takes no content."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from agentd.actors import events
from agentd.actors.events import Event

Attributes = dict[str, str | int | float | list[str]]


class Span(NamedTuple):
    key: str  # which span of the run it is; its id is made from this
    parent_key: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: Attributes


@dataclass
class _Actor:
    created: events.ActorCreated
    cost: float = 0.0
    open_calls: dict[str, events.ToolCalled] = field(default_factory=dict)


def _nanoseconds(event: Event) -> int:
    return round(datetime.fromisoformat(event.timestamp).timestamp() * 1000) * 1_000_000


class SpanFold:
    """The same events always give the same spans, so a new process can go on where one stopped."""

    def __init__(self) -> None:
        self._actors: dict[str, _Actor] = {}  # those that have not ended, and the root

    def apply(self, event: Event) -> list[Span]:
        """Gives the spans that end with this event."""
        if isinstance(event, events.ActorCreated):
            self._actors[event.actor_id] = _Actor(event)
        if not (actor := self._actors.get(event.actor_id)):
            return []
        match event:
            case events.ModelCalled():
                actor.cost += event.cost_usd
                return [_chat(event)]
            case events.ModelRetried():
                return [_failed_chat(event)]
            case events.ToolCalled():
                actor.open_calls.setdefault(event.call_id, event)
            case events.ToolReturned() if called := actor.open_calls.pop(event.call_id or "", None):
                return [_tool(called, event, "tool_error" if event.is_error else None)]
            case events.ActorEnded():
                spans = [_tool(called, event, event.status) for called in actor.open_calls.values()]
                if actor.created.parent_id:  # the root's span lasts as long as the run
                    spans.append(_invocation(self._actors.pop(event.actor_id), event))
                return spans
            case events.RunCompleted():
                return [_invocation(actor, event)]
        return []


def _chat(event: events.ModelCalled) -> Span:
    usage, end = event.usage, _nanoseconds(event)
    attributes: Attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.conversation.id": event.actor_id,
        "gen_ai.request.model": event.model,
        "gen_ai.response.finish_reasons": [event.stop_reason],
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_creation_input_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_input_tokens,
        "agentd.cost_usd": event.cost_usd,
    }
    name, start = f"chat {event.model}", end - event.duration_ms * 1_000_000
    return Span(str(event.seq), event.actor_id, name, start, end, attributes)


def _failed_chat(event: events.ModelRetried) -> Span:
    """The reason may quote the request, so only its HTTP status is taken."""
    status, moment = event.reason.partition(" ")[0], _nanoseconds(event)
    attributes: Attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.conversation.id": event.actor_id,
        "error.type": status if status.isdigit() else "no_reply",
        "agentd.unconfirmed_usd": event.unconfirmed_usd,
    }
    return Span(str(event.seq), event.actor_id, "chat", moment, moment, attributes)


def _tool(called: events.ToolCalled, end: Event, error: str | None) -> Span:
    attributes: Attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": called.tool,
        "gen_ai.tool.call.id": called.call_id,
    }
    if error:
        attributes["error.type"] = error
    name, times = f"execute_tool {called.tool}", (_nanoseconds(called), _nanoseconds(end))
    return Span(str(called.seq), called.actor_id, name, *times, attributes)


def _invocation(actor: _Actor, end: events.ActorEnded | events.RunCompleted) -> Span:
    created = actor.created
    operation = "invoke_workflow" if created.kind == "workflow" else "invoke_agent"
    attributes: Attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": "anthropic",
        "gen_ai.agent.id": created.actor_id,
        "gen_ai.agent.name": created.name,
        "gen_ai.conversation.id": created.actor_id,
        "agentd.run_id": created.run_id,
        "agentd.kind": created.kind,
        "agentd.own_cost_usd": round(actor.cost, 9),
    }
    if isinstance(end, events.RunCompleted):
        attributes["agentd.run_cost_usd"] = end.cost_usd
        attributes["agentd.run_unconfirmed_usd"] = end.unconfirmed_usd
    if end.status != "completed":
        attributes["error.type"] = end.status
    name, times = f"{operation} {created.name}", (_nanoseconds(created), _nanoseconds(end))
    return Span(created.actor_id, created.parent_id, name, *times, attributes)
