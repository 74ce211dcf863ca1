"""The commands that show runs."""

from typing import Annotated, Literal

from typer import Argument, Option, Typer

from agentd_cli.options.shared import AnyId, Json
from agentd_cli.output import finish

app = Typer()


@app.command(epilog="Example: agentd watch research-k3x9")
def watch(
    id: Annotated[
        str | None,
        Argument(metavar="[ID]", help="A run or an actor. Default: all unfinished runs."),
    ] = None,
    plain: Annotated[bool, Option("--plain", help="Print events as lines, then the tree.")] = False,
    json: Json = False,
) -> None:
    """Show the live tree of actors, with messages and budgets."""
    from agentd_cli.commands.watch import watch

    finish(watch(id, plain=plain, as_json=json))


@app.command(epilog="Example: agentd ls --status failed --limit 10")
def ls(
    status: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="List only runs with this status, such as paused."),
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
    """Serve a web page with the runs and what waits for you."""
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
    """Print the changes of a run or an isolated actor, as a patch."""
    from agentd_cli.commands.diff import diff

    finish(diff(id, summary=stat))
