"""The commands that start a run, or check its file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from agentd.errors import AgentdError
from agentd_cli.app import load_app
from agentd_cli.options.shared import (
    AllowHost,
    AnyId,
    AppModule,
    CostLimit,
    Detach,
    File,
    InputFiles,
    Inputs,
    Json,
    NoSandbox,
    Quiet,
    RunId,
)
from agentd_cli.output import Output, finish

app = Typer()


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
    from agentd.definitions.load import Options, parse_input_files, parse_inputs
    from agentd_cli.commands.run import run

    options = Options(
        input=text,
        inputs=parse_inputs(inputs or []),
        input_files=parse_input_files(input_files or []),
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
    """Run the failed steps and items of a workflow again."""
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
    module: AppModule = None,
    schema: Annotated[
        bool, Option("--schema", help="Print the JSON Schema of workflow files.")
    ] = False,
) -> None:
    """Check a file, and print its plan. Needs no key and no Redis."""
    from agentd_cli.commands.check import check, print_schema

    if schema:
        print_schema()
    elif file:
        check(file, inputs or [], input_files or [], load_app(module), unsandboxed=no_sandbox)
    else:
        raise AgentdError("Name the file to check: agentd check FILE")
