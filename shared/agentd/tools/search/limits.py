"""How much a search may give, and how long it may take."""

import itertools
import time
from collections.abc import Iterator

from agentd.errors import ToolError
from agentd.tools.search.walk import Found

MOST_LINES = 1000
PATTERN_SECONDS = 5.0  # on one file
SEARCH_SECONDS = 60.0


def in_time(files: Iterator[Found]) -> Iterator[Found]:
    deadline = time.monotonic() + SEARCH_SECONDS
    for file in files:
        if time.monotonic() > deadline:
            raise TimeoutError
        yield file


def listing(lines: Iterator[str]) -> str:
    try:
        found = list(itertools.islice(lines, MOST_LINES + 1))
    except TimeoutError:
        raise ToolError("The search took too long. Simplify the pattern, or search less.") from None
    if len(found) > MOST_LINES:
        found[-1] = f"[Only the first {MOST_LINES} are shown. Narrow the search.]"
    return "\n".join(found)
