"""The commands that act on a run that exists."""

from typing import Annotated

from typer import Argument, Option, Typer

from agentd_cli.options.shared import ActorId, AnyId, CallId, RunId
from agentd_cli.output import finish

app = Typer()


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


@app.command(epilog="Example: agentd undo run-k3x9")
def undo(
    run: RunId,
    reverse: Annotated[bool, Option("--reverse", help="Make the changes again.")] = False,
) -> None:
    """Take back the changes of a run, and keep your own edits."""
    from agentd_cli.commands.undo import undo

    finish(undo(run, reverse=reverse))


@app.command(epilog="Example: agentd rm run-k3x9")
def rm(run: RunId) -> None:
    """Delete a finished run, with its events and its saved work."""
    from agentd_cli.commands.rm import rm

    finish(rm(run))
