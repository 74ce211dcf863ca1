"""A command's process. It never hangs or floods a turn, and never outlives its call."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from agentd.actors.live_text import TAIL, being_written

# When memory runs out, the kernel then kills the command before the worker.
_FIRST_TO_BE_KILLED = "{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; "
# Without bubblewrap, this kills the command's process group once the worker's pipe closes.
_TETHER = "exec 3<&0 </dev/null; (read -r _ <&3; kill -9 0) >/dev/null 2>&1 & exec 3<&-; "


class Output:
    """Drains a pipe, keeping its beginning and its end."""

    def __init__(self, limit: int) -> None:
        self._half, self._head, self._tail = limit // 2, bytearray(), bytearray()
        self.dropped = 0
        self._pipe, self.inlet = os.pipe()
        os.set_blocking(self._pipe, False)

    def __enter__(self) -> Self:
        asyncio.get_running_loop().add_reader(self._pipe, self._read)
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.get_running_loop().remove_reader(self._pipe)
        for _attempt in range(64):  # what is in the pipe, however much a stray process still writes
            if not self._read():
                break
        os.close(self._pipe)
        os.close(self.inlet)

    def _read(self) -> bool:
        try:
            data = os.read(self._pipe, 1 << 16)
        except BlockingIOError:
            return False
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - self._half) > 0:
            del self._tail[:excess]
            self.dropped += excess
        return bool(data)

    def end(self) -> str:
        return (self._head[-TAIL:] + self._tail[-TAIL:])[-TAIL:].decode(errors="ignore")

    @property
    def text(self) -> str:
        gap = f"\n[{self.dropped:,} bytes were not kept.]\n" if self.dropped else ""
        return (self._head + gap.encode() + self._tail).decode(errors="replace")


async def run_process(
    arguments: Sequence[str],
    *,
    folder: str,
    variables: dict[str, str],
    output: Output,
    errors: Output,
    descriptors: Sequence[int],
    timeout: float,
    tethered: bool,
) -> int | None:
    """Gives the exit status, or None if the time ran out."""
    wrapper = _FIRST_TO_BE_KILLED + (_TETHER if tethered else "") + 'exec "$@"'
    # Started on the event loop's thread, since --die-with-parent ties it to its thread.
    with subprocess.Popen(
        ["/bin/sh", "-c", wrapper, "sh", *arguments],
        stdin=subprocess.PIPE if tethered else subprocess.DEVNULL,
        stdout=output.inlet,
        stderr=errors.inlet,
        cwd=folder,
        env=variables,
        pass_fds=descriptors,
        start_new_session=True,
    ) as process:
        try:
            with suppress(TimeoutError), being_written(lambda: output.end() or errors.end()):
                await asyncio.wait_for(_ended(process), timeout)
            return process.returncode
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


async def _ended(process: subprocess.Popen[bytes]) -> None:
    delay = 0.001
    while process.poll() is None:
        await asyncio.sleep(delay)
        delay = min(delay * 1.1, 0.05)
