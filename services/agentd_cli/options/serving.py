"""The commands of a cluster's services, and the check of the set-up."""

from typing import Annotated

from typer import Option, Typer

from agentd_cli.app import load_app
from agentd_cli.options.shared import AppModule, HealthPort, NoSandbox
from agentd_cli.output import finish

app = Typer()


@app.command(epilog="Example: AGENTD_REDIS_URL=redis://127.0.0.1 agentd worker")
def worker(
    concurrency: Annotated[int, Option(min=1, help="Actors to run at once.")] = 1000,
    allow_mcp_commands: Annotated[
        bool, Option("--allow-mcp-commands", help="Start the MCP commands that files name.")
    ] = False,
    no_sandbox: NoSandbox = False,
    health_port: HealthPort = None,
) -> None:
    """Serve a cluster: run actors' turns."""
    from agentd_cli.commands.worker import worker

    finish(
        worker(concurrency, health_port, unsandboxed=no_sandbox, mcp_commands=allow_mcp_commands)
    )


@app.command(epilog="Example: AGENTD_REDIS_URL=redis://127.0.0.1 agentd watcher")
def watcher(health_port: HealthPort = None) -> None:
    """Serve a cluster: mirror events to files and the console."""
    from agentd_cli.commands.watcher import watcher

    finish(watcher(health_port))


@app.command(epilog="Example: AGENTD_REDIS_URL=redis://127.0.0.1 agentd runner --toolchain rust")
def runner(
    toolchain: Annotated[
        str | None, Option(metavar="NAME", help="The toolchain that this machine has.")
    ] = None,
    module: AppModule = None,
    concurrency: Annotated[int, Option(min=1, help="Calls to run at once.")] = 8,
    no_sandbox: NoSandbox = False,
    health_port: HealthPort = None,
) -> None:
    """Serve a cluster: run the tools of a toolchain or a module."""
    from agentd_cli.commands.runner import runner

    finish(runner(toolchain, load_app(module), concurrency, health_port, unsandboxed=no_sandbox))


@app.command(epilog="Example: agentd doctor")
def doctor() -> None:
    """Check the key, Redis, the sandbox and the workers."""
    from agentd_cli.commands.doctor import doctor

    finish(doctor())
