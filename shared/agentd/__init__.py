"""agentd: an actor runtime for LLM agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agentd.large_imports import without_collections

if TYPE_CHECKING:
    from agentd.actors.events import PublicEvent as Event
    from agentd.actors.outcome import Handoff, Outcome
    from agentd.client import Client
    from agentd.errors import AgentdError, Failed, Paused
    from agentd.library.agent import Agent
    from agentd.library.blocking import run
    from agentd.library.function import Call, tool
    from agentd.library.program import Program
    from agentd.runs import Run
    from agentd.waiting import Waiting

__all__ = [
    "Agent",
    "AgentdError",
    "Call",
    "Client",
    "Event",
    "Failed",
    "Handoff",
    "Outcome",
    "Paused",
    "Program",
    "Run",
    "Waiting",
    "run",
    "tool",
]

_DEFINED_IN = {
    "Agent": "library.agent.Agent",
    "AgentdError": "errors.AgentdError",
    "Call": "library.function.Call",
    "Client": "client.Client",
    "Event": "actors.events.PublicEvent",
    "Failed": "errors.Failed",
    "Handoff": "actors.outcome.Handoff",
    "Outcome": "actors.outcome.Outcome",
    "Paused": "errors.Paused",
    "Program": "library.program.Program",
    "Run": "runs.Run",
    "Waiting": "waiting.Waiting",
    "run": "library.blocking.run",
    "tool": "library.function.tool",
}

if not TYPE_CHECKING:  # so that a type checker reports a misspelt name

    def __getattr__(name: str) -> Any:
        """Imports on first use, so that `agentd --help` does not wait for the Redis client."""
        if name not in _DEFINED_IN:
            raise AttributeError(f"module 'agentd' has no attribute {name!r}")
        module, _, defined = _DEFINED_IN[name].rpartition(".")
        with without_collections():
            value = globals()[name] = getattr(import_module(f"agentd.{module}"), defined)
        return value
