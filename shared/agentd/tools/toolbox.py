"""Runs the calls of the tools that touch the world, on this machine."""

import asyncio
import errno
import os
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from agentd import environment
from agentd.actors.blueprint import Setup
from agentd.actors.grants import WHOLE_WORKSPACE, Access, access
from agentd.errors import ToolError
from agentd.links import locate
from agentd.text import well_formed
from agentd.tools import calls
from agentd.tools.builtin import files
from agentd.tools.builtin.shell import bash
from agentd.tools.calls import WORLD_ARGUMENTS, Arguments, Outcome, Request
from agentd.tools.host import Host
from agentd.tools.run_workspace import RunWorkspace
from agentd.tools.sandbox.bubblewrap import sandbox_problem
from agentd.tools.threads import in_a_thread
from agentd.tools.workspace import Workspace

A = TypeVar("A", bound=Arguments)
MOST_COMMANDS = 8 * (os.cpu_count() or 1)


def this_host(
    root: Path, *, unsandboxed: bool, mcp_commands: bool = True, embedded: bool = False
) -> Host:
    return Host(
        root=str(root),
        home=str(Path.home().resolve()),
        sandbox_problem=None if unsandboxed else sandbox_problem(str(root)),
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
        self.host, self._watcher_home = host, watcher_home
        self._commands = asyncio.Semaphore(MOST_COMMANDS)
        self._recent_runs = lru_cache(maxsize=64)(self._open_run)

    def of_run(self, run_id: str, setup: Setup) -> RunWorkspace:
        return self._recent_runs(run_id, replace(setup, script=None))

    def _open_run(self, run_id: str, setup: Setup) -> RunWorkspace:
        return RunWorkspace(self.host, self._watcher_home, run_id, setup)

    def folder(self, workspace: str) -> str:
        folder = os.path.normpath(Path(self.host.root, workspace))
        if os.path.realpath(folder) != folder or not Path(folder).is_dir():
            raise ToolError(f"The workspace {folder} is missing, or has become a link.")
        return folder

    async def run(self, request: Request) -> Outcome:
        """Whatever goes wrong becomes an outcome that the model can read."""
        notices: list[str] = []
        try:
            call = parse_arguments(WORLD_ARGUMENTS[request.tool], request.input)
            self.folder(request.workspace)
            if isinstance(call, calls.Bash):
                outcome = await self._run_command(call, request, notices)
            else:
                outcome = await in_a_thread(lambda: self._use_files(call, request, notices))
        except ToolError as error:
            outcome = Outcome(str(error), is_error=True, failure=well_formed(str(error)))
        except OSError as error:
            problem = "a link is in the way" if error.errno == errno.ELOOP else error.strerror
            text = f"{request.input.get('path', request.tool)}: {problem}."
            outcome = Outcome(text, is_error=True, failure=text)
        seen = {path: mark for path, mark in outcome.seen.items() if well_formed(path) == path}
        told = tuple(map(well_formed, notices))
        return replace(outcome, text=well_formed(outcome.text), seen=seen, notices=told)

    def _workspace(self, request: Request, *, fresh: bool) -> Workspace:
        protections = self.of_run(request.run_id, request.setup).protections(fresh=fresh)
        return Workspace(self.folder(request.workspace), request.files, protections)

    async def _run_command(self, call: calls.Bash, request: Request, notices: list[str]) -> Outcome:
        if self.host.sandbox_problem:
            raise ToolError(f"bash cannot run: {self.host.sandbox_problem}")
        run, guards = self.of_run(request.run_id, request.setup), ExitStack()

        def prepare() -> Workspace:
            mark = guards.enter_context(run.changing(request.period, notices, is_command=True))
            workspace = self._workspace(request, fresh=True)
            guards.enter_context(run.disarming(workspace.protections, mark))
            return workspace

        async with self._commands:
            try:
                return await bash(self.host, run.site, await in_a_thread(prepare), call, request)
            finally:
                await in_a_thread(guards.close)

    def _use_files(self, call: Arguments, request: Request, notices: list[str]) -> Outcome:
        if isinstance(call, calls.Glob | calls.Grep):
            from agentd.tools.builtin import search  # its libraries would slow every run's start

            workspace = self._workspace(request, fresh=True)
            if isinstance(call, calls.Glob):
                return search.glob(workspace, call)
            return search.grep(workspace, call)
        assert isinstance(call, calls.Read | calls.Write | calls.Edit)
        fresh = self._may_be_protected(request, call.path)
        if isinstance(call, calls.Read):
            return files.read(self._workspace(request, fresh=fresh), call)
        run = self.of_run(request.run_id, request.setup)
        with run.changing(request.period, notices, is_command=False):
            workspace = self._workspace(request, fresh=fresh)
            commands_run = run.saved.calls.has_commands()
            if isinstance(call, calls.Write):
                return files.write(workspace, call, request.seen, commands_run=commands_run)
            return files.edit(workspace, call, request.seen, commands_run=commands_run)

    def _may_be_protected(self, request: Request, path: str) -> bool:
        """Whether its names call for a fresh survey, since the user may just have made it."""
        real = "\0" not in path and locate(self.folder(request.workspace), path)
        spellings = [path, real] if real else [path]
        completes_a_repository = {"HEAD", "objects", "refs", "commondir"} & set(path.split("/"))
        is_guarded = any(access(WHOLE_WORKSPACE, p) < Access.WRITE for p in spellings)
        return is_guarded or bool(completes_a_repository)
