"""The command `worker`."""

from contextlib import AsyncExitStack

from agentd import environment
from agentd.tools.toolbox import this_host
from agentd_cli.service import Health, connect_as_a_service, log, serve
from agentd_worker.build import build_worker


async def worker(
    concurrency: int, port: int | None, *, unsandboxed: bool, mcp_commands: bool
) -> int:
    async with connect_as_a_service("worker") as redis, AsyncExitStack() as stack:
        root, health = environment.workspace_root(), Health(port)
        host = this_host(root, unsandboxed=unsandboxed, mcp_commands=mcp_commands)
        if not host.has_key:
            log.warning("ANTHROPIC_API_KEY is not set, so only scripted runs will work")
        if host.sandbox_problem:
            log.warning("bash is left out: %s", host.sandbox_problem)
        service = build_worker(
            stack, redis, host, environment.home(), concurrency=concurrency, on_tick=health.tick
        )
        health.tally = service.tally
        return await serve(service, health, workspace=host.root, concurrency=concurrency)
