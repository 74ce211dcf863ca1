"""The command `run`."""

import os
import select
import stat
import sys
from dataclasses import replace
from pathlib import Path

from agentd.actors.blueprint import Definition
from agentd.backend import Backend, Placement, open_backend
from agentd.definitions.load import Options, load
from agentd.definitions.sources import read_text
from agentd.earlier_runs.reuse import with_reuse
from agentd.errors import AgentdError
from agentd.runs import Run
from agentd.tools.host import Host
from agentd_cli.app import App
from agentd_cli.output import Output, tell
from agentd_cli.terminal.follow import follow, refuse_to_detach


async def run(
    file: Path | None,
    prompt: str | None,
    options: Options,
    output: Output,
    *,
    unsandboxed: bool,
    reuse: str | None,
    app: App,
) -> int:
    if (file is None) == (prompt is None):
        raise AgentdError('Give either a file or a task: agentd run FILE, or agentd run -p "TEXT"')
    given = "\n\n".join(part for part in (options.input, _piped_input()) if part.strip())
    mounts = [str(Path(mount).expanduser().resolve()) for mount in options.mounts]
    async with open_backend(on_notice=tell) as backend:
        placement = await backend.place(options.workspace, unsandboxed=unsandboxed)
        workspace = _as_the_workers_see_it(placement)
        options = replace(options, input=given, mounts=mounts, workspace=workspace)
        backend.functions.add(app.functions)
        options = replace(options, functions=backend.functions.specs())
        definition = load(file or Path("task.md"), options, placement.host, prompt)
        definition = app.protect_source(definition, placement.host)
        if reuse is not None:  # the earlier run is closed again, so other commands can open it
            async with open_backend(on_notice=tell) as other:
                definition = await with_reuse(other, definition, reuse)
        return await start(backend, definition, placement, output)


async def start(
    backend: Backend, definition: Definition, placement: Placement, output: Output
) -> int:
    """Says what the user should know of the run, starts it, and follows it."""
    refuse_to_detach(backend, output)
    _announce(definition, placement.host)
    return await follow(backend, await Run.start(backend, definition, placement), output)


def _piped_input() -> str:
    kind = os.fstat(0).st_mode if sys.stdin else 0
    if not (stat.S_ISFIFO(kind) or stat.S_ISREG(kind) or stat.S_ISSOCK(kind)):
        return ""
    if not select.select([0], [], [], 2)[0]:
        tell("Waiting for standard input. If there is none, add </dev/null.")
    try:
        return read_text(0).rstrip("\n")
    except ValueError as error:
        raise AgentdError(f"The piped input {error}") from None


def _as_the_workers_see_it(placement: Placement) -> str | None:
    """From a folder that a cluster's workers have too, a path means what it means here."""
    host, workspace = placement.host, placement.workspace
    if not workspace or not host or host.embedded:
        return workspace
    here = Path(workspace).resolve()
    return str(here.relative_to(host.root)) if here.is_relative_to(host.root) else workspace


def _announce(definition: Definition, host: Host | None) -> None:
    if definition.setup.script is not None:
        tell("The model is scripted: replies come from a file, and nothing is spent.")
    elif host and definition.uses_the_api():
        host.require_key()
    for notice in definition.notices:
        tell(notice)
    if not host or not host.embedded:
        root = Path(host.root if host else "$AGENTD_WORKSPACE", definition.root.settings.workspace)
        tell(f"Workspace, on the workers: {root}")
