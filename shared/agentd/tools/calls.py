"""A call of a tool that touches the world: what a worker or runner is asked, and its answer."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from agentd.actors.blueprint import Setup
from agentd.actors.grants import Grants


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """A tool's parameters. The docstring of each subclass is what the model reads about it."""


class Read(Arguments, frozen=True):
    """Read a text file. Lines come numbered; the numbers are not part of the file."""

    path: str
    offset: Annotated[int, Meta(ge=0, description="First line, from 1")] = 1
    limit: Annotated[int, Meta(ge=1, description="Lines")] = 2000


class Write(Arguments, frozen=True):
    """Create or replace a file, making its folders. To change part of a file, use edit."""

    path: str
    content: str


class Edit(Arguments, frozen=True):
    """Replace `old`, which must occur exactly once in the file, with `new`."""

    path: str
    old: str
    new: str


class Glob(Arguments, frozen=True):
    """List the files that match a pattern such as src/**/*.py. Honours .gitignore."""

    pattern: str


class Grep(Arguments, frozen=True):
    """Find the lines that match a regular expression, in a file or folder. Honours .gitignore."""

    pattern: str
    path: str = "."


class Bash(Arguments, frozen=True):
    """Run a command in a fresh, sandboxed shell in the workspace, with no input. Only changes to
    the workspace last: /tmp, variables and background processes end with the command."""

    command: str
    timeout: Annotated[float, Meta(gt=0, le=86_400, description="Seconds")] = 120


WORLD_ARGUMENTS: dict[str, type[Arguments]] = {
    kind.__name__.lower(): kind for kind in (Read, Write, Edit, Glob, Grep, Bash)
}
CHANGING_TOOLS = ("write", "edit", "bash")


class Request(Struct, frozen=True, kw_only=True):
    """A call, with all that decides what it may touch."""

    tool: str
    input: dict[str, Any]
    run_id: str
    workspace: str
    files: Grants
    network: bool
    env: dict[str, str]
    setup: Setup
    seen: dict[str, str] = {}
    period: int = 0  # of the run; the workspace is saved before the first change in each
    as_step: bool = False  # a workflow's command: its standard output is a value


class Outcome(Struct, frozen=True):
    text: str
    is_error: bool = False
    seen: dict[str, str] = {}
    notices: tuple[str, ...] = ()  # for the user
    failure: str | None = None  # why a command failed, in a few words
