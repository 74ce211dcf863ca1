"""The commands and their options. Each imports what it needs only when it runs."""

import gc
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from agentd.errors import AgentdError
from agentd_cli.app import load_app
from agentd_cli.output import (
    EXIT_INTERRUPTED,
    EXIT_USAGE,
    Output,
    finish,
    open_missing_streams,
    tell,
)

app = typer.Typer(
    help="An actor runtime for LLM agents.",
    epilog="Example: agentd run task.md",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

File = Annotated[
    Path | None,
    Argument(metavar="[FILE]", help="A task (.md) or a workflow (.yaml).", readable=False),
]
RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, the beginning of it, or `last`.")]
ActorId = Annotated[str, Argument(metavar="ACTOR", help="An actor's id, or the beginning of it.")]
AnyId = Annotated[
    str, Argument(metavar="ID", help="A run's or an actor's id, the beginning of it, or `last`.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]
Detach = Annotated[bool, Option("--detach", help="Print the run's id and return. Needs a cluster.")]
CostLimit = Annotated[
    str | None, Option(metavar="USD", help="The most that the whole run may spend.")
]
Inputs = Annotated[
    list[str] | None, Option("--input", metavar="NAME=VALUE", help="Set a workflow's input.")
]
AllowHost = Annotated[
    list[str] | None, Option(metavar="HOST", help="Let commands and fetch reach this host.")
]
InputFiles = Annotated[
    list[str] | None,
    Option("--input-file", metavar="NAME=PATH", help="Set a workflow's input from a file."),
]
NoSandbox = Annotated[
    bool, Option("--no-sandbox", help="Run commands without bubblewrap, in a sandbox of your own.")
]
AppModule = Annotated[
    str | None, Option("--app", metavar="MODULE", help="Serve this Python module's tools.")
]
HealthPort = Annotated[
    int | None, Option(min=1, max=65535, help="Answer health checks and /metrics on this port.")
]
CallId = Annotated[
    str | None, Option("--call", metavar="ID", help="Answer only if this is the call that waits.")
]


@app.command(epilog='Example: agentd run review.md "src/auth.py" --cost-limit 1')
def run(
    file: File = None,
    text: Annotated[
        str, Argument(metavar="[TEXT]", help="Input for the task, as is piped input.")
    ] = "",
    prompt: Annotated[
        str | None, Option("--prompt", "-p", metavar="TEXT", help="The task, in place of a file.")
    ] = None,
    model: Annotated[str | None, Option(help="A model's id, or opus, sonnet or haiku.")] = None,
    cost_limit: CostLimit = None,
    inputs: Inputs = None,
    input_files: InputFiles = None,
    sample: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Run N items of each for_each, and project the cost."),
    ] = None,
    workspace: Annotated[
        str | None, Option(metavar="DIR", help="The folder that tools see.")
    ] = None,
    batch: Annotated[
        bool, Option("--batch", help="Call the model in batches: half the price, but slow.")
    ] = False,
    branch: Annotated[
        str | None,
        Option(metavar="NAME", help="Work in a copy of HEAD, and commit on this new branch."),
    ] = None,
    network: Annotated[bool, Option("--network", help="Give the whole network.")] = False,
    allow_host: AllowHost = None,
    mount: Annotated[
        list[str] | None, Option(metavar="PATH", help="Let bash read this too.")
    ] = None,
    script: Annotated[
        Path | None, Option(metavar="FILE", help="Reply from this file, not the API.")
    ] = None,
    reuse: Annotated[
        str | None,
        Option(metavar="RUN", help="Pay only for what differs from this run, or `last`."),
    ] = None,
    no_sandbox: NoSandbox = False,
    json: Json = False,
    quiet: Quiet = False,
    detach: Detach = False,
    module: AppModule = None,
) -> None:
    """Run a task or a workflow, and print its result."""
    from agentd.definitions.load import Options, parse_inputs
    from agentd_cli.commands.run import run

    options = Options(
        input=text,
        inputs=parse_inputs(inputs or []),
        input_files=parse_inputs(input_files or [], "--input-file takes NAME=PATH"),
        sample=sample,
        model=model,
        cost_limit=cost_limit,
        workspace=workspace,
        batch=batch,
        network=network or allow_host or False,
        mounts=mount or [],
        script=script,
        branch=branch,
    )
    finish(
        run(
            file,
            prompt,
            options,
            Output(json, quiet, detach),
            unsandboxed=no_sandbox,
            reuse=reuse,
            app=load_app(module),
        )
    )


@app.command(epilog="Example: agentd resume run-k3x9 --cost-limit 10")
def resume(
    run: RunId,
    cost_limit: CostLimit = None,
    allow_host: AllowHost = None,
    json: Json = False,
    quiet: Quiet = False,
    detach: Detach = False,
    module: AppModule = None,
) -> None:
    """Go on with a paused or interrupted run."""
    from agentd_cli.commands.resume import resume

    finish(resume(run, cost_limit, allow_host or [], Output(json, quiet, detach), load_app(module)))


@app.command("continue", epilog='Example: agentd continue run-k3x9 "Now add a test."')
def follow_up(
    id: AnyId,
    text: Annotated[str, Argument(metavar="TEXT", help="What the agent should do next.")],
    cost_limit: CostLimit = None,
    json: Json = False,
    quiet: Quiet = False,
    detach: Detach = False,
    module: AppModule = None,
) -> None:
    """Start a new run from the conversation of a finished agent."""
    from agentd_cli.commands.follow_up import follow_up

    finish(follow_up(id, text, cost_limit, Output(json, quiet, detach), load_app(module)))


@app.command(epilog="Example: agentd retry run-k3x9")
def retry(
    run: RunId,
    cost_limit: CostLimit = None,
    json: Json = False,
    quiet: Quiet = False,
    detach: Detach = False,
    module: AppModule = None,
) -> None:
    """Run the failed steps and items of a workflow again, keeping the rest."""
    from agentd_cli.commands.retry import retry

    finish(retry(run, cost_limit, Output(json, quiet, detach), load_app(module)))


@app.command(epilog="Example: agentd check workflow.yaml")
def check(
    file: Annotated[
        Path | None, Argument(metavar="FILE", help="A task or a workflow.", readable=False)
    ] = None,
    inputs: Inputs = None,
    input_files: InputFiles = None,
    no_sandbox: NoSandbox = False,
    schema: Annotated[
        bool, Option("--schema", help="Print the JSON Schema of workflow files.")
    ] = False,
) -> None:
    """Check a file, and print its plan. Needs no key and no Redis."""
    from agentd_cli.commands.check import check, print_schema

    if schema:
        print_schema()
    elif file:
        check(file, inputs or [], input_files or [], unsandboxed=no_sandbox)
    else:
        raise AgentdError("Name the file to check: agentd check FILE")


@app.command(epilog="Example: agentd watch research-k3x9")
def watch(
    id: Annotated[
        str | None,
        Argument(metavar="[ID]", help="A run or an actor. Default: all unfinished runs."),
    ] = None,
    plain: Annotated[bool, Option("--plain", help="Print events as lines, then the tree.")] = False,
    json: Json = False,
) -> None:
    """Show the live tree of actors, their messages and their budgets."""
    from agentd_cli.commands.watch import watch

    finish(watch(id, plain=plain, as_json=json))


@app.command(epilog="Example: agentd ls --status failed --limit 10")
def ls(
    status: Annotated[
        list[str] | None, Option(help="List only runs with this status, such as paused.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="List at most this many.")] = None,
    json: Json = False,
) -> None:
    """List the runs, newest first."""
    from agentd_cli.commands.ls import ls

    finish(ls(status or [], limit, as_json=json))


@app.command(epilog="Example: agentd ui --port 8000")
def ui(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="With 0, any free port.")] = 8420,
) -> None:
    """Serve a web page with the runs, and an inbox of what waits for you."""
    from agentd_cli.commands.ui import ui

    finish(ui(host, port))


@app.command(epilog="Example: agentd usage --by model")
def usage(
    by: Annotated[
        Literal["day", "model", "name"],
        Option(case_sensitive=False, help="One row for each day, model, or name of a run."),
    ] = "day",
    json: Json = False,
) -> None:
    """Sum what the runs have spent."""
    from agentd_cli.commands.usage import usage

    finish(usage(by, as_json=json))


@app.command(epilog="Example: agentd rm run-k3x9")
def rm(run: RunId) -> None:
    """Delete a finished run, with its events and its saved work."""
    from agentd_cli.commands.rm import rm

    finish(rm(run))


@app.command(epilog="Example: agentd show run-k3x9 --mermaid")
def show(
    id: AnyId,
    json: Json = False,
    mermaid: Annotated[
        bool, Option("--mermaid", help="Print the messages as a sequence diagram.")
    ] = False,
) -> None:
    """Show a run, or an actor with its whole conversation."""
    from agentd_cli.commands.show import show

    finish(show(id, as_json=json, as_mermaid=mermaid))


@app.command(epilog="Example: agentd diff run-k3x9 --stat")
def diff(
    id: AnyId, stat: Annotated[bool, Option("--stat", help="Print only a summary.")] = False
) -> None:
    """Print what a run, or an isolated actor, changed in its files, as a patch."""
    from agentd_cli.commands.diff import diff

    finish(diff(id, summary=stat))


@app.command(epilog="Example: agentd undo run-k3x9")
def undo(
    run: RunId,
    reverse: Annotated[bool, Option("--reverse", help="Make the changes again.")] = False,
) -> None:
    """Take back what a run changed in its files, and keep your own edits."""
    from agentd_cli.commands.undo import undo

    finish(undo(run, reverse=reverse))


@app.command(epilog='Example: agentd send task-k3x9 "Use the staging database."')
def send(
    actor: ActorId,
    text: Annotated[str, Argument(metavar="TEXT")],
    later: Annotated[bool, Option("--later", help="Let it finish its turn first.")] = False,
) -> None:
    """Send an actor a message, which it reads before its next step."""
    from agentd_cli.commands.send import send

    finish(send(actor, text, urgent=not later))


@app.command(epilog="Example: agentd approve fix-k3x9")
def approve(
    actor: ActorId,
    always: Annotated[
        bool, Option("--always", help="Approve every call of that tool in this run.")
    ] = False,
    reason: Annotated[str, Option(help="Why, for the record.")] = "",
    call: CallId = None,
) -> None:
    """Let the tool call that an actor waits about run."""
    from agentd_cli.commands.approve import decide

    finish(decide(actor, approved=True, reason=reason, call_id=call, always=always))


@app.command(epilog='Example: agentd deny fix-k3x9 --reason "Not on main."')
def deny(
    actor: ActorId,
    reason: Annotated[str, Option(help="What the model is told.")] = "",
    call: CallId = None,
) -> None:
    """Refuse the one tool call that an actor waits about."""
    from agentd_cli.commands.approve import decide

    finish(decide(actor, approved=False, reason=reason, call_id=call))


@app.command(epilog="Example: agentd cancel run-k3x9")
def cancel(id: AnyId) -> None:
    """Stop a run, or an actor and its descendants."""
    from agentd_cli.commands.cancel import cancel

    finish(cancel(id))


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
    """Serve a cluster: run the tools of a toolchain, or of a Python module."""
    from agentd_cli.commands.runner import runner

    finish(runner(toolchain, load_app(module), concurrency, health_port, unsandboxed=no_sandbox))


@app.command(epilog="Example: agentd doctor")
def doctor() -> None:
    """Check the key, Redis, the sandbox and the workers."""
    from agentd_cli.commands.doctor import doctor

    finish(doctor())


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"agentd {version('agentd')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.disable()  # imports make no garbage; `prepare_for_long_work` turns it on again
    open_missing_streams()
    code: object = 0
    try:
        app()
    except SystemExit as exit:
        code = exit.code
    except KeyboardInterrupt:
        code = EXIT_INTERRUPTED
    except (AgentdError, OSError) as error:
        tell(str(error))
        code = EXIT_USAGE
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(code if isinstance(code, int) else 0)  # taking the SDK's classes apart is slow
