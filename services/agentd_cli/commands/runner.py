"""The command `runner`."""

from agentd import environment
from agentd.errors import AgentdError
from agentd.store.runner_queue import RunnerQueue
from agentd.tools.toolbox import Toolbox, this_host
from agentd_cli.service import Health, connect_as_a_service, log, serve
from agentd_runner.runner import Runner


async def runner(toolchain: str, concurrency: int, port: int | None, *, unsandboxed: bool) -> int:
    if toolchain == "base":
        raise AgentdError(
            "The toolchain `base` is the worker itself. Give this runner another name."
        )
    async with connect_as_a_service("runner") as redis:
        host, health = (
            this_host(environment.workspace_root(), unsandboxed=unsandboxed),
            Health(port),
        )
        if host.sandbox_problem:
            log.warning("bash cannot run: %s", host.sandbox_problem)
        toolbox = Toolbox(host, environment.home())
        service = Runner(RunnerQueue(redis), toolbox, toolchain, concurrency, health.tick)
        return await serve(service, health, workspace=host.root, toolchain=toolchain)
