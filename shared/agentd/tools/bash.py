"""The tool `bash`. A command never hangs or floods a turn, and never outlives its call."""

import asyncio
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from agentd.actors.limits import MAX_BYTES, TOO_LARGE
from agentd.errors import ToolError
from agentd.tools import installations
from agentd.tools.calls import Bash, Outcome, Request
from agentd.tools.sandbox import HOME, Sandbox
from agentd.tools.workspace import Workspace

KEPT_BYTES = 1024 * 1024  # of a tool's output: half from its beginning, and half from its end
MAX_ARGUMENT = 128 * 1024 - 1  # what Linux passes to a program as one argument or variable
_SHELL = shutil.which("bash") or "/bin/bash"  # found here, since `env` may set another PATH
# Without bubblewrap, this kills the command's process group once the worker's pipe closes.
_TETHER = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" 3<&-'


class _Output:
    """Drains a pipe, keeping its beginning and its end."""

    def __init__(self, limit: int) -> None:
        self._half, self._head, self._tail = limit // 2, bytearray(), bytearray()
        self.dropped = 0
        self._pipe, self.inlet = os.pipe()
        os.set_blocking(self._pipe, False)
        asyncio.get_running_loop().add_reader(self._pipe, self._read)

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

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._pipe)
        for _ in range(64):  # what is in the pipe, however much a stray process still writes
            if not self._read():
                break
        os.close(self._pipe)
        os.close(self.inlet)

    @property
    def text(self) -> str:
        gap = f"\n[{self.dropped:,} bytes were not kept.]\n" if self.dropped else ""
        return (self._head + gap.encode() + self._tail).decode(errors="replace")


def _variables(workspace: Workspace, request: Request, home: str) -> dict[str, str]:
    path = installations.search_path() or ["/usr/bin", "/bin"]
    variables = {"HOME": home, "LANG": "C.UTF-8", "TERM": "dumb", "PAGER": "cat"}
    if environment := installations.virtual_environment(workspace.folder):
        path = [str(environment / "bin"), *path]
        variables["VIRTUAL_ENV"] = str(environment)
    if (rustup := Path.home() / ".rustup").is_dir():
        variables["RUSTUP_HOME"] = str(rustup)
    variables = {**variables, "PATH": ":".join(path), **request.env}
    for name, value in [*variables.items(), ("The command", request.input["command"])]:
        if "\0" in value or len(f"{name}={value}".encode(errors="replace")) > MAX_ARGUMENT:
            raise ToolError(f"{name} has a NUL character or is over 128 kB. Pass it in a file.")
    return variables


async def bash(workspace: Workspace, call: Bash, request: Request, *, sandboxed: bool) -> Outcome:
    variables = _variables(workspace, request, HOME if sandboxed else str(Path.home()))
    with ExitStack() as stack:
        if sandboxed:
            sandbox = stack.enter_context(
                await asyncio.to_thread(
                    Sandbox, workspace, request.setup.mounts, network=request.network
                )
            )
            launcher, descriptors, variables = sandbox.launcher(variables), sandbox.descriptors, {}
        else:
            launcher, descriptors = ["/bin/sh", "-c", _TETHER, "sh"], []
        output = errors = _Output(MAX_BYTES if request.as_step else KEPT_BYTES)
        stack.callback(output.close)
        if request.as_step:
            errors = _Output(KEPT_BYTES)
            stack.callback(errors.close)
        # Started on the event loop's thread, since --die-with-parent ties it to its thread.
        process = subprocess.Popen(
            [*launcher, _SHELL, "-c", call.command],
            stdin=subprocess.DEVNULL if sandboxed else subprocess.PIPE,
            stdout=output.inlet,
            stderr=errors.inlet,
            cwd=workspace.folder,
            env=variables,
            pass_fds=descriptors,
            start_new_session=True,
        )
        stack.enter_context(process)
        stack.callback(_kill, process)
        status = await _wait(process, call.timeout)
    return _outcome(status, call.timeout, output, errors)


async def _wait(process: subprocess.Popen[bytes], timeout: float) -> int | None:
    delay = 0.001
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while process.poll() is None:
                await asyncio.sleep(delay)
                delay = min(delay * 1.1, 0.05)
    return process.returncode


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def _outcome(status: int | None, timeout: float, output: _Output, errors: _Output) -> Outcome:
    failure = f"exit status {status}" if status else None
    if status is None:
        failure = f"timeout: the command was stopped after {timeout:g} s"
    if output is errors:
        text = "\n".join(filter(None, [output.text.rstrip("\n"), failure and f"[{failure}]"]))
        return Outcome(text or "[No output.]", is_error=bool(failure), failure=failure)
    if output.dropped:
        return Outcome(errors.text, is_error=True, failure=f"its output is {TOO_LARGE}")
    text = output.text + errors.text if failure else output.text
    text = text[:-2] if text.endswith("\r\n") else text.removesuffix("\n")
    return Outcome(text, is_error=bool(failure), failure=failure)
