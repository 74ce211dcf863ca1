"""The tools `glob` and `grep`. What does the work is imported on first use, since it is slow to."""

from agentd.tools.arguments import Arguments
from agentd.tools.builtin import builtin
from agentd.tools.call_context import CallContext
from agentd.tools.tool import Effect, ToolResult


class Glob(Arguments, frozen=True):
    """List the files that match a pattern such as src/**/*.py. Honours .gitignore."""

    pattern: str


@builtin(Glob, Effect.READS)
def glob(call: Glob, context: CallContext) -> ToolResult:
    from agentd.tools.search.matching import matching_files

    return ToolResult(matching_files(context.workspace(), call.pattern))


class Grep(Arguments, frozen=True):
    """Find the lines that match a regular expression, in a file or folder. Honours .gitignore."""

    pattern: str
    path: str = "."


@builtin(Grep, Effect.READS)
def grep(call: Grep, context: CallContext) -> ToolResult:
    from agentd.tools.search.matching import matching_lines

    return ToolResult(matching_lines(context.workspace(), call.pattern, call.path))
