"""The entry point of the `agentd` command."""

import gc
import os
import sys
from contextlib import suppress
from typing import Annotated

import typer
from typer import Option

from agentd.errors import AgentdError
from agentd_cli.options import looking, running, serving, steering
from agentd_cli.output import EXIT_INTERRUPTED, EXIT_USAGE, open_missing_streams, tell

app = typer.Typer(
    help="An actor runtime for LLM agents.",
    epilog="Example: agentd run task.md",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for group in (running, looking, steering, serving):
    app.add_typer(group.app)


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
