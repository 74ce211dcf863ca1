"""An agent that is defined in Python: a prompt, tools, and the type of its result."""

from collections.abc import Callable, Sequence
from dataclasses import replace as with_options
from pathlib import Path
from typing import Any, Generic, overload

import msgspec
from msgspec.structs import replace
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from typing_extensions import TypeVar

from agentd.actors.blueprint import Blueprint, Definition
from agentd.actors.limits import MAX_BYTES, TOO_LARGE
from agentd.definitions.load import Options, load
from agentd.errors import AgentdError
from agentd.library.function import as_functions
from agentd.library.values import ShortSchema, as_input, explain
from agentd.text import well_formed
from agentd.tools.host import Host

T = TypeVar("T", default=str)
Tools = Sequence[Callable[..., Any] | str]


def task_of(input: Any) -> str:
    text = as_input(input)
    if len(text.encode()) > MAX_BYTES:
        raise AgentdError(f"The input is {TOO_LARGE}. Put it in the workspace, and name the file.")
    return text if text.strip() else "Follow your instructions."


class Agent(Generic[T]):
    """`prompt` is its system prompt, and each input that it is given is a task.

    `output` is any type that pydantic can validate. `tools` are functions and the names of
    built-in tools. The other keywords are the keys of a task file.
    """

    @overload
    def __init__(
        self: "Agent[str]",
        prompt: str,
        *,
        name: str = ...,
        output: type[str] = ...,
        tools: Tools = ...,
        cost_limit: float | None = ...,
        **keys: Any,
    ) -> None: ...

    @overload
    def __init__(
        self,
        prompt: str,
        *,
        name: str = ...,
        output: type[T],
        tools: Tools = ...,
        cost_limit: float | None = ...,
        **keys: Any,
    ) -> None: ...

    @overload
    def __init__(
        self: "Agent[Any]",
        prompt: str,
        *,
        name: str = ...,
        output: object,  # such as a union or a Literal, which is no class
        tools: Tools = ...,
        cost_limit: float | None = ...,
        **keys: Any,
    ) -> None: ...

    def __init__(
        self,
        prompt: str,
        *,
        name: str = "agent",
        output: Any = str,
        tools: Tools = (),
        cost_limit: float | None = None,
        **keys: Any,
    ) -> None:
        if isinstance(tools, str) or callable(tools):
            raise AgentdError("`tools` is a list, also with one tool in it.")
        if "system_prompt" in keys:
            raise AgentdError("An Agent's first argument is its system prompt. Put the text there.")
        self.prompt, self.name = well_formed(prompt), name
        self.functions = as_functions(each for each in tools if not isinstance(each, str))
        names = [each for each in tools if isinstance(each, str)]
        own_names = [function.spec.name for function in self.functions]
        for twice in (name for name in own_names if own_names.count(name) > 1):
            raise AgentdError(f'Two of the agent\'s tools are named "{twice}". Rename one.')
        granted: dict[str, Any] = {} if names else {"files": []}
        granted |= keys.pop("capabilities", {})
        self._keys = {"name": name, "tools": [*names, *own_names], "capabilities": granted, **keys}
        self._cost_limit = cost_limit
        self._output = None if output is str else self._adapt(output)
        self.define(Options(), None)  # so that a mistake is reported where it was made

    def _adapt(self, output: Any) -> TypeAdapter[T]:
        if isinstance(output, dict):
            raise AgentdError("`output` is a type. Give a JSON Schema as `output_schema`.")
        if "output_schema" in self._keys:
            raise AgentdError("Give an Agent either `output` or `output_schema`.")
        try:
            adapter = TypeAdapter[T](output)
            self._keys["output_schema"] = adapter.json_schema(schema_generator=ShortSchema)
        except PydanticUserError as error:
            raise AgentdError(
                f"`output` has to be a type that pydantic can validate, and {output!r} is not."
                f" {error.message.partition('. ')[0]}."
            ) from None
        return adapter

    def define(self, options: Options, host: Host | None) -> Definition:
        """The run of this agent on `options.input`."""
        own = with_options(
            options,
            input="",
            keys=self._keys,
            functions=[function.spec for function in self.functions],
            cost_limit=self._cost_limit if options.cost_limit is None else options.cost_limit,
        )
        try:
            definition = load(Path("Agent"), own, host, task_of(options.input))
        except AgentdError as error:  # it has no file, lines or command line to point to
            said = str(error).replace("Agent:1:", "Agent:").replace("--cost-limit", "cost_limit")
            raise AgentdError(said) from None
        behavior = replace(definition.root.behavior, prompt=self.prompt)
        return replace(definition, root=replace(definition.root, behavior=behavior))

    def as_child(self, options: Options, host: Host | None) -> Blueprint:
        """A child has no cost limit of its own, unless it was given one."""
        child = self.define(options, host).root
        keys = [*self._keys, *self._keys["capabilities"]]
        if self._cost_limit is not None or "cost_limit" in keys or "max_cost_cents" in keys:
            return child
        return replace(child, capabilities=replace(child.capabilities, cost_limit=None))

    def parse(self, result: Any, actor_id: str) -> T:
        """A stored result, as the agent's `output`."""
        if self._output is None:
            return result  # type: ignore[no-any-return]
        try:
            return self._output.validate_json(msgspec.json.encode(result))
        except ValidationError as error:
            raise AgentdError(
                f"The result of {actor_id} does not fit the agent's `output`: {explain(error)}."
                " If you have changed the type, change it back. A new key has the work done again."
            ) from None
