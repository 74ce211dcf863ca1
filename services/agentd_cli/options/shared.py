"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
