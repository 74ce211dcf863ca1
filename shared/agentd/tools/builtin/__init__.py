"""The built-in tools. To add one, put a function with `@builtin` in a module of this folder."""

import inspect
import pkgutil
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from importlib import import_module

from agentd.tools.arguments import A, make_tool
from agentd.tools.call_context import CallContext
from agentd.tools.threads import in_a_thread
from agentd.tools.tool import Effect, Tool, ToolResult

Function = Callable[[A, CallContext], ToolResult | Awaitable[ToolResult]]


def builtin(
    arguments: type[A], effect: Effect, *, needs_sandbox: bool = False, needs_network: bool = False
) -> Callable[[Function[A]], Tool[CallContext]]:
    """Makes a tool of a function, under its name. Unless it only reads, it changes files.

    A plain function runs in a thread, once the workspace is saved. An async one does both itself.
    """
    changes_files = effect is not Effect.READS

    def decorate(function: Function[A]) -> Tool[CallContext]:
        def call_blocking(parsed: A, context: CallContext) -> ToolResult | Awaitable[ToolResult]:
            with context.changing() if changes_files else nullcontext():
                return function(parsed, context)

        async def run(parsed: A, context: CallContext) -> ToolResult:
            if inspect.iscoroutinefunction(function):
                result = await function(parsed, context)
            else:
                result = await in_a_thread(lambda: call_blocking(parsed, context))
            assert isinstance(result, ToolResult)
            return result

        tool = make_tool(function.__name__, arguments, effect, run)
        return replace(
            tool,
            changes_files=changes_files,
            needs_sandbox=needs_sandbox,
            needs_network=needs_network,
        )

    return decorate


@cache
def builtin_tools() -> dict[str, Tool[CallContext]]:
    """All of them, by name, in the order of their modules and within each."""
    modules = (
        import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    )
    members = (member for module in modules for member in vars(module).values())
    return {tool.name: tool for tool in members if isinstance(tool, Tool)}
