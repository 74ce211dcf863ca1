"""Parsing a large or foreign file in a process of its own.

A thread would not do: it cannot be stopped, it competes with the heartbeat for the interpreter, and
a crash in a C library would take the worker with it.
"""

import os
import pickle
import resource
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar, cast

from agentd.errors import ToolError

PARSE_SECONDS = 30
PARSE_MEMORY = 2 * 1024**3

P = ParamSpec("P")
T = TypeVar("T")
_slots = threading.Semaphore(os.cpu_count() or 1)


def in_a_process(parse: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """Calls a module-level function, and blocks until it has returned or the time has run out."""
    try:
        with _slots:
            done = subprocess.run(
                [sys.executable, "-P", "-m", __name__],
                input=pickle.dumps((parse, arguments, keywords)),
                capture_output=True,
                cwd="/",  # so that nothing is ever imported from the workspace
                timeout=PARSE_SECONDS,
                start_new_session=True,  # Ctrl-C must not make a file look damaged
            )
    except subprocess.TimeoutExpired:
        raise ToolError(f"It could not be read within the limit of {PARSE_SECONDS} s.") from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ToolError(f"It is damaged, or needs more than 2 GB of memory. {complaint}".strip())
    outcome = pickle.loads(done.stdout)
    if isinstance(outcome, ToolError):
        raise outcome
    return cast(T, outcome)


def _serve_one_call() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (2 * PARSE_SECONDS,) * 2)  # in case the worker dies
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (PARSE_MEMORY,) * 2)
    parse, arguments, keywords = pickle.load(sys.stdin.buffer)
    try:
        outcome = parse(*arguments, **keywords)
    except ToolError as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    _serve_one_call()
