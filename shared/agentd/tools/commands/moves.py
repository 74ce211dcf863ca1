"""Telling whether a command moves folders, which an overlay cannot do with those of its layer."""

import re

_MOVES = re.compile(r"\bmv\b|rename|\bmove\b", re.IGNORECASE)
# `mv` copies a folder that it cannot rename, and fails if that has a hidden or read-only part.
_COULD_NOT_MOVE = re.compile(
    "cross-device link|^mv: cannot (create special|remove)", re.IGNORECASE | re.MULTILINE
)
TRY_AGAIN = (
    "[If a folder could not be moved, it can be now. First remove any part of it that has reached"
    " the new place.]"
)


def may_move_a_folder(command: str) -> bool:
    return bool(_MOVES.search(command))


def could_not_move_a_folder(output: str) -> bool:
    """For a move that a script or a program has tried."""
    return bool(_COULD_NOT_MOVE.search(output))
