"""The errors that are meant to be read, one class for each audience."""

from collections.abc import Iterable
from difflib import get_close_matches


class AgentdError(Exception):
    """For the user: says where, what, and the fix. It is shown without a traceback."""


class ToolError(Exception):
    """For the model: a tool call that failed, and what to do instead."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows the complaint about an unknown word."""
    choices = sorted(known)
    if nearest := get_close_matches(word.lower(), choices, n=1, cutoff=0.5):
        return f'Did you mean "{nearest[0]}"?'
    more = " and more" if len(choices) > 40 else ""
    return f"Known: {', '.join(choices[:40]) or 'none'}{more}."
