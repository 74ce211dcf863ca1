"""What every command does as a process: its event loop, its two streams and its exit code."""

import errno
import gc
import os
import signal
import stat
import sys
from collections.abc import Callable, Coroutine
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


def open_missing_streams() -> None:
    """Opens /dev/null for each that was closed at the start, or a socket would get its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 (open until the process ends)


def on_stop_signals(handler: Callable[[], object]) -> None:
    """Calls it for each SIGINT and SIGTERM, and for SIGHUP unless under nohup."""
    import asyncio

    loop = asyncio.get_running_loop()

    def hang_up() -> None:
        # A terminal that closes sends one, and its shell another, which must not count as a second.
        loop.add_signal_handler(signal.SIGHUP, lambda: None)
        handler()

    loop.add_signal_handler(signal.SIGINT, handler)
    loop.add_signal_handler(signal.SIGTERM, handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        loop.add_signal_handler(signal.SIGHUP, hang_up)


def prepare_for_long_work() -> None:
    """For a command that goes on for long, once it has imported what it needs."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    gc.enable()


def tell(text: str, end: str = "\n") -> None:
    """To standard error. A run goes on even if nobody reads that any more."""
    from agentd.text import printable

    with suppress(OSError):
        print(printable(text), end=end, file=sys.stderr, flush=True)


def emit(text: str) -> None:
    """To standard output: as it is for a program, and harmless for a terminal."""
    from agentd.text import printable

    _write((printable(text) if sys.stdout.isatty() else text).encode() + b"\n")


def emit_bytes(data: bytes) -> None:
    """As `emit`, for what need not be UTF-8 and has its own line ends."""
    if sys.stdout.isatty() and data:
        emit(data.decode(errors="replace").removesuffix("\n"))
    else:
        _write(data)


def _write(data: bytes) -> None:
    """That the reader has gone is no error, as a full disk is."""
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    except OSError as error:
        has_hung_up = error.errno == errno.EIO and stat.S_ISCHR(os.fstat(1).st_mode)
        if not isinstance(error, ConnectionError) and not has_hung_up:
            raise


def emit_json(value: object) -> None:
    import json

    import msgspec

    emit(json.dumps(msgspec.to_builtins(value)))


def is_terminal(stream: Any) -> bool:
    return bool(stream and stream.isatty()) and os.environ.get("TERM") != "dumb"
