"""The commands `run`, `resume` and `retry`."""

import os
import select
import stat
import sys
from dataclasses import replace
from pathlib import Path

from agentd import environment
from agentd.actors.blueprint import Definition
from agentd.actors.events import FORMAT
from agentd.actors.ids import new_id
from agentd.actors.limits import MAX_BYTES
from agentd.client import Client, Run
from agentd.definitions.load import Options, load, parse_inputs
from agentd.errors import AgentdError
from agentd.store import queries
from agentd.tools.host import Host
from agentd.tools.toolbox import this_host
from agentd_cli.cluster import connect
from agentd_cli.engine import work_on
from agentd_cli.modes import current_mode, find
from agentd_cli.output import Output, emit, emit_json, prepare_for_long_work, tell
from agentd_cli.run_folder import Origin, RunFolder
from agentd_cli.terminal.follow import NO_WORKER, attend
from agentd_watcher.mirror import prepare

_NO_KEY = "Set it to a key from the Anthropic Console, or try agentd without one: --script FILE."


def options(
    text: str,
    inputs: list[str],
    model: str | None,
    cost_limit: str | None,
    network: bool,
    mounts: list[str],
    script: Path | None,
) -> Options:
    given = "\n\n".join(part for part in (text, _piped_input()) if part.strip())
    paths = [str(Path(mount).expanduser().resolve()) for mount in mounts]
    return Options(given, parse_inputs(inputs), model, cost_limit, None, network, paths, script)


def _piped_input() -> str:
    kind = os.fstat(0).st_mode if sys.stdin else 0
    if not (stat.S_ISFIFO(kind) or stat.S_ISREG(kind) or stat.S_ISSOCK(kind)):
        return ""
    if not select.select([0], [], [], 2)[0]:
        tell("Waiting for standard input. If there is none, add </dev/null.")
    with open(0, encoding="utf-8-sig", errors="replace", closefd=False) as stream:
        return stream.read(MAX_BYTES + 1).rstrip("\n")


async def run(
    file: Path, options: Options, workspace: str | None, output: Output, *, unsandboxed: bool
) -> int:
    if url := environment.redis_url():
        if unsandboxed:
            raise AgentdError(
                "In a cluster, --no-sandbox goes on `agentd worker` and `agentd runner`."
            )
        async with connect(url) as client:
            host = await client.host()
            definition = load(file, replace(options, workspace=_on_workers(workspace, host)), host)
            _announce(definition, host)
            return await _follow(client, await client.start(definition), output)
    root = Path(workspace or ".").expanduser().resolve()
    for path in (root, *map(Path, options.mounts)):
        if not path.exists() or (path is root and not path.is_dir()):
            raise AgentdError(f"{path} does not exist, or is not a folder.")
    host = this_host(root, unsandboxed=unsandboxed, embedded=True)
    definition = load(file, replace(options, workspace="." if workspace else None), host)
    return await _start_embedded(definition, host, environment.home(), output)


async def resume(prefix: str, cost_limit: str | None, output: Output) -> int:
    async def go_on(client: Client) -> int:
        run = await client.run(run_id)
        if await queries.run_field(client.redis, run_id, "status") in ("running", "paused"):
            scripted = (await queries.setup(client.redis, run_id)).script is not None
            if (
                mode.embedded
                and not scripted
                and await queries.has_agents(client.redis, run.root_id)
            ):
                _require_key(environment.has_api_key())
            return await _follow(client, run, output, await run.resume(cost_limit), mode.embedded)
        return await _follow(client, run, output, sys.maxsize, mode.embedded)

    async with current_mode() as mode:
        run_id = (await find(mode, prefix)).run_id
        if not mode.embedded:
            async with mode.client(run_id) as client:
                return await go_on(client)
    _refuse_detach(output)
    folder = RunFolder(run_id)
    return await work_on(folder, _host_of(folder), go_on, uses_api=True)


async def retry(prefix: str, cost_limit: str | None, output: Output) -> int:
    async with current_mode() as mode:
        run_id = (await find(mode, prefix)).run_id
        async with mode.client(run_id) as client:
            definition = await (await client.run(run_id)).definition_for_retry(cost_limit)
            if not mode.embedded:
                _announce(definition, await client.host())
                return await _follow(client, await client.start(definition), output)
    folder = RunFolder(run_id)
    return await _start_embedded(definition, _host_of(folder), Path(folder.origin().home), output)


def _host_of(folder: RunFolder) -> Host:
    origin = folder.origin()
    return this_host(Path(origin.root), unsandboxed=origin.unsandboxed, embedded=True)


def _on_workers(workspace: str | None, host: Host | None) -> str | None:
    """From a folder that the workers have too, a path means what it means here."""
    if workspace and host and (here := Path(workspace).resolve()).is_relative_to(host.root):
        return str(here.relative_to(host.root))
    return workspace


def _refuse_detach(output: Output) -> None:
    if output.detach:
        environment.cluster_url("--detach")


def _require_key(has_key: bool, where: str = "") -> None:
    if not has_key:
        raise AgentdError(f"ANTHROPIC_API_KEY is not set{where}. {_NO_KEY}")


def _announce(definition: Definition, host: Host | None) -> None:
    if definition.setup.script is not None:
        tell("The model is scripted: replies come from a file, and nothing is spent.")
    elif host and definition.root.calls_a_model():
        _require_key(host.has_key, "" if host.embedded else " on the workers")
    for notice in definition.notices:
        tell(notice)
    if not host or not host.embedded:
        root = Path(host.root if host else "$AGENTD_WORKSPACE", definition.root.settings.workspace)
        tell(f"Workspace, on the workers: {root}")


async def _start_embedded(definition: Definition, host: Host, home: Path, output: Output) -> int:
    async def start(client: Client) -> int:
        run = await client.start(definition, folder.run_id)
        return await _follow(client, run, output, embedded=True)

    _refuse_detach(output)
    _announce(definition, host)
    RunFolder.sweep(environment.retention())
    prepare(home)
    folder = RunFolder(new_id("run"))
    folder.create(Origin(host.root, str(home), host.unsandboxed, FORMAT))
    uses_api = definition.setup.script is None and definition.root.calls_a_model()
    return await work_on(folder, host, start, uses_api=uses_api)


async def _follow(
    client: Client, run: Run, output: Output, after: int = 0, embedded: bool = False
) -> int:
    if not output.detach:
        prepare_for_long_work()
        return await attend(client, run, output, after, embedded=embedded)
    if not await client.host():
        tell(NO_WORKER)
    if output.json:
        emit_json({"run_id": run.id, "root_id": run.root_id})
    else:
        emit(run.id)
    return 0
