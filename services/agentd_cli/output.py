"""What every command does as a process: its event loop, its two streams and its exit code."""

import gc
import os
import resource
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

EXIT_USAGE, EXIT_INTERRUPTED = 2, 130
EXIT_CODES = {
    "completed": 0,
    "failed": 1,
    "cancelled": 1,
    "paused": 3,
    "interrupted": EXIT_INTERRUPTED,
}


class Output(NamedTuple):
    json: bool
    quiet: bool
    detach: bool


def finish(command: Coroutine[Any, Any, int]) -> NoReturn:
    import uvloop

    sys.exit(uvloop.run(command))


def prepare_for_long_work() -> None:
    """For a command that goes on for long, once it has imported what it needs."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    gc.enable()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # each open call is a socket
        wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def tell(text: str) -> None:
    """To standard error. A run goes on even if nobody reads that any more."""
    from agentd.text import printable

    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


def emit(text: str) -> None:
    """To standard output: as it is for a program, and harmless for a terminal."""
    from agentd.text import printable

    sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode() + b"\n")
    sys.stdout.flush()


def emit_bytes(data: bytes) -> None:
    """As `emit`, for what need not be UTF-8 and has its own line ends."""
    if sys.stdout.isatty() and data:
        emit(data.decode(errors="replace").removesuffix("\n"))
    else:
        sys.stdout.buffer.write(data)


def emit_json(value: object) -> None:
    import json

    import msgspec

    emit(json.dumps(msgspec.to_builtins(value)))


def is_terminal(stream: Any) -> bool:
    return bool(stream and stream.isatty()) and os.environ.get("TERM") != "dumb"
