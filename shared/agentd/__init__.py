"""agentd: an actor runtime for LLM agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentd.actors.events import PublicEvent as Event
    from agentd.actors.outcome import Handoff, Outcome
    from agentd.client import Client
    from agentd.errors import AgentdError
    from agentd.runs import Run

__all__ = ["AgentdError", "Client", "Event", "Handoff", "Outcome", "Run"]

_DEFINED_IN = {
    "AgentdError": "errors.AgentdError",
    "Client": "client.Client",
    "Event": "actors.events.PublicEvent",
    "Handoff": "actors.outcome.Handoff",
    "Outcome": "actors.outcome.Outcome",
    "Run": "runs.Run",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `agentd --help` does not wait for the Redis client."""
    if name not in _DEFINED_IN:
        raise AttributeError(f"module 'agentd' has no attribute {name!r}")
    module, _, defined = _DEFINED_IN[name].rpartition(".")
    return getattr(import_module(f"agentd.{module}"), defined)
