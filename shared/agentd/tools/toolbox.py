"""Runs the calls of built-in tools on this machine, for a worker or a runner."""

import asyncio
import errno
import os
from functools import lru_cache, partial
from pathlib import Path

from msgspec.structs import replace

from agentd import environment
from agentd.actors.blueprint import Setup
from agentd.changes.copies.overlay import NeedsFullCopy
from agentd.errors import ToolError
from agentd.text import well_formed
from agentd.tools.builtin import builtin_tools
from agentd.tools.call_context import CallContext, WorkspaceCall, folder_of
from agentd.tools.host import Host
from agentd.tools.run_workspace import RunWorkspace
from agentd.tools.sandbox.bubblewrap import sandbox_problem
from agentd.tools.threads import in_a_thread
from agentd.tools.tool import ToolResult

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


class Toolbox:
    def __init__(self, host: Host, watcher_home: Path) -> None:
        self.host, self._watcher_home = host, watcher_home
        self.command_slots = asyncio.Semaphore(
            MOST_COMMANDS
        )  # a worker's; a runner has its own limit
        self._recent_runs = lru_cache(maxsize=64)(self._open_run)

    def of_run(self, run_id: str, setup: Setup) -> RunWorkspace:
        return self._recent_runs(run_id, replace(setup, script=None))

    def _open_run(self, run_id: str, setup: Setup) -> RunWorkspace:
        return RunWorkspace(self.host, self._watcher_home, run_id, setup)

    async def run(self, call: WorkspaceCall) -> ToolResult:
        """Whatever goes wrong becomes a result that the model can read."""
        context = CallContext(self.host, self.of_run(call.run_id, call.setup), call)
        try:
            result = await self._run(context)
        except ToolError as error:
            result = ToolResult.error(str(error), failure=str(error))
        except OSError as error:
            problem = "a link is in the way" if error.errno == errno.ELOOP else error.strerror
            text = f"{call.input.get('path', call.tool)}: {problem}."
            result = ToolResult.error(text, failure=text)
        return replace(
            result,
            text=well_formed(result.text),
            failure=result.failure and well_formed(result.failure),
            seen={path: mark for path, mark in result.seen.items() if well_formed(path) == path},
            notices=tuple(map(well_formed, context.notices)),
        )

    async def _run(self, context: CallContext) -> ToolResult:
        tool = builtin_tools()[context.call.tool]
        arguments = tool.parse(context.call.input)
        folder_of(self.host, context.call.workspace)
        if tool.needs_sandbox and self.host.sandbox_problem:
            raise ToolError(f"{tool.name} cannot run: {self.host.sandbox_problem}")
        try:
            return await tool.run(arguments, context)
        except NeedsFullCopy as need:
            await in_a_thread(partial(context.use_a_full_copy, start_over=need.start_over))
            return await tool.run(arguments, context)
