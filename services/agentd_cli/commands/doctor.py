"""The command `doctor`."""

from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import NamedTuple

from agentd import environment
from agentd.errors import AgentdError
from agentd.executables import find_program
from agentd.store import server
from agentd.store.connection import FULL, Connection, without_password
from agentd.tools.sandbox.bubblewrap import sandbox_problem
from agentd_cli.output import EXIT_USAGE, emit
from agentd_embedded.redis_process import NO_SERVER, server_program, version_of

_NO_PERSISTENCE = "No persistence: a restart loses runs. Set appendonly yes and appendfsync always."
_NO_INFO = (
    "This user may not run INFO, so agentd cannot see whether Redis evicts keys or has a replica."
    " Grant +info, or check that maxmemory-policy is noeviction."
)


class Finding(NamedTuple):
    level: str  # ok, warn or FAIL
    subject: str
    text: str


async def doctor() -> int:
    url = environment.redis_url()
    findings = [finding async for finding in _cluster(url)] if url else list(_embedded())
    emit("\n".join(f"{level:<5}{subject:<9}{text}" for level, subject, text in findings))
    return EXIT_USAGE if any(finding.level == "FAIL" for finding in findings) else 0


def _key(is_set: bool, where: str) -> Finding:
    if is_set:
        return Finding("ok", "key", f"ANTHROPIC_API_KEY is set {where}. It was not tried.")
    return Finding("FAIL", "key", f"ANTHROPIC_API_KEY is not set {where}. Set it, or use --script.")


def _sandbox(problem: str | None) -> Finding:
    if problem:
        return Finding("warn", "sandbox", f"No bash: {problem}")
    return Finding("ok", "sandbox", "bash can run.")


def _embedded() -> Iterator[Finding]:
    yield Finding("ok", "mode", f"Embedded. Runs are stored in {environment.state_folder()}.")
    yield _key(environment.has_api_key(), "here")
    here = str(Path.cwd().resolve())
    if not find_program("git", here):
        yield Finding("warn", "git", "git is not installed, so actors cannot change files.")
    if program := server_program(here):
        yield Finding("ok", "redis", f"{program} {version_of(program)}, append-only, no eviction.")
    else:
        yield Finding("warn", "redis", NO_SERVER)
    yield _sandbox(sandbox_problem(here))


def _about(redis: server.Server) -> Iterator[tuple[str, str]]:
    if problem := server.why_unsafe(redis):
        yield "FAIL", problem
    elif redis.is_known:
        yield "ok", f"Version {redis.version}, no eviction."
    if not redis.is_known:
        yield "warn", _NO_INFO
    elif not redis.append_only:
        yield "warn", _NO_PERSISTENCE
    if redis.is_full:
        yield "FAIL", FULL
    if redis.replicas:
        yield "ok", "A replica acknowledges each hold before its call is sent."


async def _cluster(url: str) -> AsyncIterator[Finding]:
    try:
        async with Connection.open(url, patience=3) as redis:
            found = await server.describe(redis)
            workers = {} if found.in_cluster_mode else await server.live_workers(redis)
    except AgentdError as error:
        yield Finding("FAIL", "redis", str(error).replace("\n", " "))
        return
    yield Finding("ok", "mode", f"Cluster, on {without_password(url)}.")
    for level, text in _about(found):
        yield Finding(level, "redis", text)
    if not workers:
        yield Finding("FAIL", "workers", "No worker is alive. Start `agentd worker`.")
        return
    roots = sorted({host.root for host in workers.values()})
    yield Finding(
        "ok" if len(roots) == 1 else "warn",
        "workers",
        f"{len(workers)} alive, working in {', '.join(roots)}.",
    )
    yield _key(all(host.has_key for host in workers.values()), "on every worker")
    yield _sandbox(next(filter(None, (host.sandbox_problem for host in workers.values())), None))
