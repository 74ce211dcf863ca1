"""agentd: an actor runtime for LLM agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentd.actors.events import Event, Handoff, Outcome
    from agentd.client import Client, Run
    from agentd.errors import AgentdError

__all__ = ["AgentdError", "Client", "Event", "Handoff", "Outcome", "Run"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `agentd --help` does not wait for the Redis client."""
    if name not in __all__:
        raise AttributeError(f"module 'agentd' has no attribute {name!r}")
    return getattr(
        import_module("agentd.actors.events" if name == "Handoff" else "agentd.client"), name
    )
