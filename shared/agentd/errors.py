"""The errors that are meant to be read, one class for each audience."""

from collections.abc import Iterable
from difflib import get_close_matches


class AgentdError(Exception):
    """For the user: says where, what, and the fix. It is shown without a traceback."""


class Failed(AgentdError):
    """The agent that a program asked has failed, or was cancelled."""

    def __init__(self, actor_id: str, reason: str) -> None:
        super().__init__(f"{actor_id} did not complete: {reason}")
        self.actor_id, self.reason = actor_id, reason

    def __reduce__(self) -> tuple[object, ...]:  # so that a process pool can pass it on
        return type(self), (self.actor_id, self.reason)


class Paused(AgentdError):
    """A program's run needs money or a person. Nothing that it has done is lost."""

    def __init__(self, run_id: str, reason: str) -> None:
        fix = "with a higher cost_limit" if reason == "cost_limit" else "once that is seen to"
        super().__init__(f"{run_id} has paused: {reason}. Run the program again {fix}.")
        self.run_id, self.reason = run_id, reason

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.run_id, self.reason)


class ToolError(Exception):
    """For the model: a tool call that failed, and what to do instead."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows the complaint about an unknown word."""
    choices = sorted(known)
    if nearest := get_close_matches(word.lower(), choices, n=1, cutoff=0.5):
        return f'Did you mean "{nearest[0]}"?'
    more = " and more" if len(choices) > 40 else ""
    return f"Known: {', '.join(choices[:40]) or 'none'}{more}."
