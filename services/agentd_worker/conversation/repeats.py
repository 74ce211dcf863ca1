"""Noticing an actor that makes one failing call again and again."""

import re

from agentd.actors.records import Returned, ToolCall

_REPEATS_TO_WARN = 5
_REPEATS_TO_FAIL = 10
_DURATION = re.compile(r"\b\d+(\.\d+s|(\.\d+)? ?ms|\.\d+ seconds)\b")  # as test runners print them


class Repeats:
    """Counts the last calls that were the same, and failed in the same way."""

    def __init__(self) -> None:
        self._last: object = None
        self._count = 0
        self._has_read_warning = False  # however many calls one reply had, it first gets a chance
        self.is_stuck = False

    def note_reply(self) -> None:
        self._has_read_warning = self._count >= _REPEATS_TO_WARN

    def note_result(self, call: ToolCall, result: Returned) -> str:
        """Gives the warning that goes with this result, if one is due."""
        failure = result.is_error and (call.name, call.input, _DURATION.sub("", result.text))
        if failure != self._last:
            self._last, self._count, self._has_read_warning = failure, 0, False
        self._count += result.is_error
        self.is_stuck = self._count >= _REPEATS_TO_FAIL and self._has_read_warning
        if self._count < _REPEATS_TO_WARN:
            return ""
        return (
            f"\n[You have made this same call {self._count} times in a row, and it has failed in"
            " the same way each time. Try something else, or answer with what is in your way."
            f" After {_REPEATS_TO_FAIL} times, you fail as stuck.]"
        )
