"""The Python functions whose calls this process runs."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol

from agentd.actors.functions import FunctionCall, FunctionSpec
from agentd.errors import AgentdError

if TYPE_CHECKING:  # `ls` does without it
    from agentd.tools.tool import ToolResult


class Servable(Protocol):
    @property
    def spec(self) -> FunctionSpec: ...

    @property
    def code(self) -> Callable[..., Any]: ...

    async def serve(self, call: FunctionCall) -> "ToolResult":
        """Whatever goes wrong becomes a result that the model can read."""


class ServedFunctions:
    def __init__(self) -> None:
        self.by_name: dict[str, Servable] = {}
        self.on_new: list[Callable[[], object]] = []  # each is called when a name is added

    def specs(self) -> list[FunctionSpec]:
        return [function.spec for function in self.by_name.values()]

    def add(self, functions: Iterable[Servable]) -> None:
        for function in functions:
            name = function.spec.name
            if name not in self.by_name:
                self.by_name[name] = function
                for tell in self.on_new:
                    tell()
            elif self.by_name[name].code != function.code:
                raise AgentdError(
                    f'Two functions are named "{name}", and a call finds its function by name.'
                    " Rename one. To give a function values for one run, pass `data` to `submit`."
                )
