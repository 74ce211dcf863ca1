"""The tool `bash`, which also runs a workflow's `shell` steps."""

import re
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta
from msgspec.structs import replace

from agentd.actors.grants import Access
from agentd.actors.limits import MAX_BYTES, TOO_LARGE
from agentd.changes.copies.overlay import NeedsFullCopy
from agentd.errors import ToolError
from agentd.executables import find_program, search_path
from agentd.protection.rules import Reason
from agentd.text import one_line
from agentd.tools.arguments import Arguments
from agentd.tools.builtin import builtin
from agentd.tools.call_context import CallContext, WorkspaceCall
from agentd.tools.commands import moves, strict_shell
from agentd.tools.commands.process import Output, run_process
from agentd.tools.host import Host
from agentd.tools.sandbox import host_mounts
from agentd.tools.sandbox.bubblewrap import HOME, Sandbox
from agentd.tools.threads import in_a_thread
from agentd.tools.tool import Effect, ToolResult
from agentd.tools.workspace import Workspace, about_shared_folders, explain

if TYPE_CHECKING:
    from agentd.tools.network.bridge import Bridge

KEPT_BYTES = 1024 * 1024  # of a tool's output: half from its beginning, and half from its end
MAX_ARGUMENT = 127 * 1024  # about what Linux passes to a program as one argument or variable


class Bash(Arguments, frozen=True):
    """Run a command in a fresh, sandboxed shell in the workspace, with no input. Only changes to
    the workspace last: /tmp, variables and background processes end with the command."""

    command: str
    timeout: Annotated[float, Meta(gt=0, le=86_400, description="Seconds")] = 120


@builtin(Bash, Effect.AT_MOST_ONCE, needs_sandbox=True)
async def bash(call: Bash, context: CallContext) -> ToolResult:
    guards = ExitStack()

    def prepare() -> Workspace:
        mark = guards.enter_context(context.changing(is_command=True))
        workspace = context.workspace_for_a_command()
        if workspace.overlay_with(".") and not _suits_an_overlay(call, context.call):
            raise NeedsFullCopy(start_over=context.call.as_step)
        guards.enter_context(context.files.disarming(workspace.protections, mark, context.notices))
        return workspace

    try:
        return await _run(call, context, await in_a_thread(prepare))
    finally:
        await in_a_thread(guards.close)


def _suits_an_overlay(call: Bash, request: WorkspaceCall) -> bool:
    """A step may have to start over, which it can only if it reaches nothing but its copy."""
    reaches_outside = request.network or request.setup.mounts
    return not moves.may_move_a_folder(call.command) and not (request.as_step and reaches_outside)


async def _run(call: Bash, context: CallContext, workspace: Workspace) -> ToolResult:
    host, site, request = context.host, context.run.site, context.call
    shell, bridge = _program("bash", host), _bridge(context)
    variables = _variables(workspace, request, str(Path.home()) if host.unsandboxed else HOME)
    async with AsyncExitStack() as stack:
        sandbox, launcher, descriptors = None, [], []
        if not host.unsandboxed:
            sandbox = Sandbox(_program("bwrap", host), site, workspace, network=request.network)
            stack.enter_context(sandbox)
            mounts = [*request.setup.mounts, *(bridge.mounts if bridge else ())]
            variables = bridge.variables | variables if bridge else variables
            launcher = await in_a_thread(lambda: sandbox.launcher(mounts, variables))
            descriptors += sandbox.descriptors
        if bridge:
            await stack.enter_async_context(bridge)
            launcher += bridge.launcher
            descriptors.append(bridge.descriptor)
        with ExitStack() as pipes:
            output = pipes.enter_context(Output(MAX_BYTES if request.as_step else KEPT_BYTES))
            errors, log, script = output, None, call.command
            if request.as_step:
                errors, log = (pipes.enter_context(Output(KEPT_BYTES)) for _ in range(2))
                script = strict_shell.strict_script(call.command, log.inlet)
                descriptors.append(log.inlet)
            status = await run_process(
                [*launcher, shell, "-c", script],
                folder=workspace.folder,
                variables={} if sandbox else variables,
                output=output,
                errors=errors,
                descriptors=descriptors,
                timeout=call.timeout,
                tethered=not sandbox,
            )
        if sandbox:
            sandbox.require_nothing_was_unmasked()
        replaced = sandbox.replaced_files() if sandbox else []
    failure = _failure(status, call, log, replaced)
    result = _step_result(output, errors, failure) if log else _tool_result(output, failure)
    hints = _about_hidden_files(workspace, call.command) if result.is_error and sandbox else []
    hints += about_shared_folders(workspace, result.text) if result.is_error else []
    if workspace.overlay_with(".") and moves.could_not_move_a_folder(output.text + errors.text):
        if request.as_step:
            context.notices.append("A step could not move a folder, and has been started over.")
            raise NeedsFullCopy(start_over=True)
        await in_a_thread(context.use_a_full_copy)
        hints.append(moves.TRY_AGAIN)
    if bridge and (result.is_error or not request.as_step):
        hints += [f"[{refusal}]" for refusal in bridge.gate.refusals]
    return replace(result, text="\n".join([result.text, *hints]))


def _bridge(context: CallContext) -> "Bridge | None":
    """Only a sandbox with a list of hosts has one."""
    network = context.call.network
    if context.host.unsandboxed or not network or network is True:
        return None
    from agentd.tools.network.bridge import Bridge  # slow to import
    from agentd.tools.network.routes import Gate

    return Bridge(Gate(network, context.notices))


def _program(name: str, host: Host) -> str:
    if program := find_program(name, host.root):
        return program
    raise ToolError(f"{name} is not installed outside the workspace.")


def _variables(workspace: Workspace, request: WorkspaceCall, home: str) -> dict[str, str]:
    path = search_path(workspace.top) or ["/usr/bin", "/bin"]
    variables = {"HOME": home, "LANG": "C.UTF-8", "TERM": "dumb", "PAGER": "cat"}
    if environment := host_mounts.virtual_environment(workspace.folder):
        path = [str(environment / "bin"), *path]
        variables["VIRTUAL_ENV"] = str(environment)
        if workspace.access(environment.name) < Access.WRITE or not request.network:
            variables["UV_NO_SYNC"] = "1"  # `uv run` would otherwise fail to update it
    if (rustup := Path.home() / ".rustup").is_dir():
        variables["RUSTUP_HOME"] = str(rustup)
    variables = {**variables, "PATH": ":".join(path), **request.env}
    for name, value in [*variables.items(), ("The command", request.input["command"])]:
        if "\0" in value or len(f"{name}={value}".encode(errors="replace")) > MAX_ARGUMENT:
            raise ToolError(f"{name} has a NUL character or is over 128 kB. Pass it in a file.")
    return variables


def _failure(status: int | None, call: Bash, log: Output | None, replaced: list[str]) -> str | None:
    if status is None:
        return f"timeout: the command was stopped after {call.timeout:g} s"
    if replaced:
        return f"{', '.join(replaced)} was replaced while this ran, so writes to it may be lost"
    if not status:
        return None
    if log and (command := strict_shell.failed_command(call.command, log.text)):
        return (
            f"exit status {status} from `{one_line(command)[:200]}`. If it may fail, add `|| true`."
        )
    return f"exit status {status}"


def _tool_result(output: Output, failure: str | None) -> ToolResult:
    text = "\n".join(filter(None, [output.text.rstrip("\n"), failure and f"[{failure}]"]))
    return ToolResult(text or "[No output.]", is_error=bool(failure), failure=failure)


def _step_result(output: Output, errors: Output, failure: str | None) -> ToolResult:
    if output.dropped:
        return ToolResult(errors.text, is_error=True, failure=f"its output is {TOO_LARGE}")
    text = output.text + errors.text if failure else output.text
    text = text[:-2] if text.endswith("\r\n") else text.removesuffix("\n")
    return ToolResult(text, is_error=bool(failure), failure=failure)


def _about_hidden_files(workspace: Workspace, said: str) -> list[str]:
    """A line for each of the first few hidden files that the text mentions."""
    secrets = (path for path, reason in workspace.protected().items() if reason is Reason.SECRET)
    mentioned = (
        path
        for path in secrets
        if re.search(rf"(?<![\w.-]){re.escape(Path(path).name)}(?![\w-]|\.\w)", said)
    )
    verdicts = ((path, workspace.judge(path)) for path in sorted(mentioned, key=len))
    hidden = [(path, v) for path, v in verdicts if v.reason and not v.access]
    return [f"[{path} is {explain(verdict, Access.READ)}]" for path, verdict in hidden[:3]]
