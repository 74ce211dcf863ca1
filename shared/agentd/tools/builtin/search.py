"""The tools `glob` and `grep`. What does the work is imported on first use, since it is slow to."""

from typing import Annotated, Literal

from msgspec import Meta

from agentd.tools.arguments import Arguments
from agentd.tools.builtin import builtin
from agentd.tools.call_context import CallContext
from agentd.tools.tool import Effect, ToolResult


class Glob(Arguments, frozen=True):
    """List the files under `path` that match a pattern such as **/*.py. Honours .gitignore."""

    pattern: str
    path: str = "."


@builtin(Glob, Effect.READS)
def glob(call: Glob, context: CallContext) -> ToolResult:
    from agentd.tools.search.names import matching_files
    from agentd.tools.search.walk import Walk

    walk = Walk(context.workspace(), context.run.site.repositories)
    return ToolResult(matching_files(walk, call.pattern, call.path))


class Grep(Arguments, frozen=True):
    """Find the lines that match a regular expression, in a file or folder. Honours .gitignore."""

    pattern: str
    path: str = "."
    glob: Annotated[str, Meta(description="As in *.py")] = ""
    ignore_case: bool = False
    context: Annotated[int, Meta(ge=0, le=1000, description="Lines")] = 0
    output: Literal["lines", "files", "count"] = "lines"


@builtin(Grep, Effect.READS)
def grep(call: Grep, context: CallContext) -> ToolResult:
    from agentd.tools.search.lines import LineSearch
    from agentd.tools.search.walk import Walk

    walk = Walk(context.workspace(), context.run.site.repositories)
    return ToolResult(LineSearch(walk, call).report())
