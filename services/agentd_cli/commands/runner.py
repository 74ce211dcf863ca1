"""The command `runner`."""

from agentd import environment
from agentd.errors import AgentdError
from agentd.store.function_server import FunctionServer, serving_functions
from agentd.store.runner_queue import RunnerQueue
from agentd.tools.served_functions import ServedFunctions
from agentd.tools.toolbox import Toolbox, this_host
from agentd_cli.app import App
from agentd_cli.service import Health, connect_as_a_service, log, serve
from agentd_runner.runner import Runner


async def runner(
    toolchain: str | None, app: App, concurrency: int, port: int | None, *, unsandboxed: bool
) -> int:
    if not toolchain and not app.functions:
        raise AgentdError("Say what this runner serves: --toolchain NAME, --app MODULE, or both.")
    if toolchain == "base":
        raise AgentdError(
            "The toolchain `base` is the worker itself. Give this runner another name."
        )
    functions, health = ServedFunctions(), Health(port)
    functions.add(app.functions)
    async with connect_as_a_service("runner") as redis:
        if not toolchain:
            server = FunctionServer(redis, functions, concurrency, health.tick)
            return await serve(server, health, functions=list(functions.by_name))
        host = this_host(environment.workspace_root(), unsandboxed=unsandboxed)
        if host.sandbox_problem:
            log.warning("bash cannot run: %s", host.sandbox_problem)
        toolbox = Toolbox(host, environment.home())
        service = Runner(RunnerQueue(redis), toolbox, toolchain, concurrency, health.tick)
        async with serving_functions(redis, functions):
            return await serve(service, health, workspace=host.root, toolchain=toolchain)
