"""Runs the calls of the tools that touch the world, on this machine."""

import asyncio
import errno
import os
from collections import defaultdict
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from agentd import environment
from agentd.actors.host import Host
from agentd.actors.text import well_formed
from agentd.errors import ToolError
from agentd.tools import calls, files
from agentd.tools.bash import bash
from agentd.tools.calls import CHANGING_TOOLS, WORLD_ARGUMENTS, Arguments, Outcome, Request
from agentd.tools.sandbox import sandbox_fault
from agentd.tools.snapshot import save_uncommitted
from agentd.tools.workspace import Workspace

A = TypeVar("A", bound=Arguments)
MOST_COMMANDS = 8 * (os.cpu_count() or 1)


def this_host(
    root: Path, *, unsandboxed: bool, mcp_commands: bool = True, embedded: bool = False
) -> Host:
    return Host(
        root=str(root),
        home=str(Path.home().resolve()),
        sandbox_fault=None if unsandboxed else sandbox_fault(),
        unsandboxed=unsandboxed,
        mcp_commands=mcp_commands,
        embedded=embedded,
        has_key=environment.has_api_key(),
    )


def parse_arguments(kind: type[A], given: dict[str, Any]) -> A:
    """A null for an optional parameter means its default."""
    required = {field.name for field in msgspec.structs.fields(kind) if field.required}
    present = {k: v for k, v in given.items() if v is not None or k in required}
    try:
        return msgspec.convert(present, kind, strict=False)
    except msgspec.ValidationError as error:
        names = ", ".join(kind.__struct_fields__)
        raise ToolError(f"Bad arguments: {error}. The parameters are: {names}.") from None


class Toolbox:
    def __init__(self, host: Host, watcher_home: Path) -> None:
        self.host = host
        self._watchers_files = [str(watcher_home / name) for name in ("events", "actors")]
        self._own_state = [str(environment.state_folder()), str(environment.socket_folder())]
        self._commands = asyncio.Semaphore(MOST_COMMANDS)
        self._saving: defaultdict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._saved: dict[tuple[str, str], dict[str, str]] = {}

    def folder(self, workspace: str) -> str:
        folder = os.path.normpath(Path(self.host.root, workspace))
        if os.path.realpath(folder) != folder or not Path(folder).is_dir():
            raise ToolError(f"The workspace {folder} is missing, or has become a link.")
        return folder

    async def run(self, request: Request) -> Outcome:
        """Whatever goes wrong becomes an outcome that the model can read."""
        saved = None
        try:
            call = parse_arguments(WORLD_ARGUMENTS[request.tool], request.input)
            workspace = self._workspace(request)
            if request.save_first and request.tool in CHANGING_TOOLS:
                saved = await self._save(request)
            outcome = await self._run(call, workspace, request)
        except ToolError as error:
            outcome = Outcome(str(error), is_error=True, failure=well_formed(str(error)))
        except OSError as error:
            problem = "a link is in the way" if error.errno == errno.ELOOP else error.strerror
            text = f"{request.input.get('path', request.tool)}: {problem}."
            outcome = Outcome(text, is_error=True, failure=text)
        seen = {path: mark for path, mark in outcome.seen.items() if well_formed(path) == path}
        return replace(outcome, text=well_formed(outcome.text), seen=seen, saved=saved)

    def _workspace(self, request: Request) -> Workspace:
        folder = self.folder(request.workspace)
        unchosen = request.setup.default_files and Path(self.host.home).is_relative_to(folder)
        named = [Path(self.host.root, path).resolve() for path in request.setup.guarded]
        guarded = [*self._watchers_files, *(str(path) for path in named if path.is_file())]
        grants = () if unchosen else request.files
        return Workspace(folder, grants, guarded=guarded, hidden=self._own_state)

    async def _save(self, request: Request) -> dict[str, str]:
        key = (request.workspace, request.run_id)
        if len(self._saved) > 10_000:
            self._saved.clear()
        async with self._saving[key]:
            if key not in self._saved:
                self._saved[key] = await asyncio.to_thread(
                    save_uncommitted, Path(self.host.root), *key
                )
        self._saving.pop(key, None)
        return self._saved[key]

    async def _run(self, call: Arguments, workspace: Workspace, request: Request) -> Outcome:
        match call:
            case calls.Read():
                return await asyncio.to_thread(files.read, workspace, call)
            case calls.Write():
                return await asyncio.to_thread(files.write, workspace, call, request.seen)
            case calls.Edit():
                return await asyncio.to_thread(files.edit, workspace, call, request.seen)
            case calls.Bash() if self.host.sandbox_fault:
                raise ToolError(f"bash cannot run: {self.host.sandbox_fault}")
            case calls.Bash():
                async with self._commands:
                    return await bash(workspace, call, request, sandboxed=not self.host.unsandboxed)
        from agentd.tools import search  # its libraries would slow the start of every run

        if isinstance(call, calls.Glob):
            return await asyncio.to_thread(search.glob, workspace, call)
        assert isinstance(call, calls.Grep)
        return await asyncio.to_thread(search.grep, workspace, call)
