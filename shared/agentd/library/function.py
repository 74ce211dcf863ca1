"""`@agentd.tool`: a function as a tool, described by its type hints and its docstring."""

import asyncio
import contextvars
import inspect
import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial, update_wrapper
from types import UnionType
from typing import (
    Annotated,
    Any,
    Generic,
    ParamSpec,
    Protocol,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

import msgspec
from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_json

from agentd.actors.functions import FunctionCall, FunctionEffect, FunctionSpec
from agentd.actors.limits import MAX_BYTES
from agentd.errors import AgentdError
from agentd.library.values import ShortSchema, explain
from agentd.store.function_server import MOST_AT_ONCE
from agentd.text import shorten, well_formed
from agentd.tools.tool import ToolResult

P = ParamSpec("P")
R = TypeVar("R")


@cache
def _threads() -> ThreadPoolExecutor:
    """Plain functions have their own, so that they keep none of the worker's duties waiting."""
    return ThreadPoolExecutor(MOST_AT_ONCE, "agentd-tool")


os.register_at_fork(after_in_child=_threads.cache_clear)  # a child process has none of them


@dataclass(frozen=True)
class Call:
    """A tool's parameter of this type is filled in by agentd, and the model does not see it."""

    id: str  # the same if the call is repeated, so it serves as an idempotency key
    run_id: str
    actor_id: str
    data: Any = None  # as given to `submit`


class Function(Generic[P, R]):
    """It can still be called like the function that it was made from."""

    spec: FunctionSpec

    def __init__(
        self, code: Callable[P, R], effect: FunctionEffect = "at_most_once", approve: bool = False
    ) -> None:
        if inner := tool_within(code):  # another decorator must not drop what that one says
            effect = inner.spec.effect if effect == "at_most_once" else effect
            approve = approve or inner.spec.needs_approval
        update_wrapper(self, code, updated=())
        self.code, name = code, _name_of(code)
        self._parameters = _parameters(code, name)
        # The fields are numbered, since pydantic reserves some names.
        fields: dict[str, Any] = {
            f"field_{index}": (Annotated[p.annotation, Field(alias=p.name)], _default(p))
            for index, p in enumerate(self._parameters)
            if not _takes_the_call(p.annotation)
        }
        try:
            self._arguments = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
            schema = self._arguments.model_json_schema(schema_generator=ShortSchema)
        except PydanticUserError as error:
            raise AgentdError(
                f'The tool "{name}" has a parameter that a model cannot write as JSON. Use plain'
                f" types, dataclasses or pydantic models. {error.message.partition('. ')[0]}."
            ) from None
        del schema["title"]
        description = well_formed(inspect.getdoc(code) or name)
        self.spec = FunctionSpec(name, description, schema, effect, approve)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.code(*args, **kwargs)

    async def serve(self, call: FunctionCall) -> ToolResult:
        try:
            bound = self._bind(call)
        except ValidationError as error:
            return ToolResult.error(f"Bad arguments: {explain(error)}.")
        except Exception as error:  # from a validator of the user's
            return _failure(error)
        try:
            value = await self._run(bound)
            text = value if isinstance(value, str) else to_json(value, fallback=str).decode()
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return _failure(error)  # something that the function awaited was cancelled
        except (Exception, SystemExit) as error:
            return _failure(error)
        return ToolResult(shorten(well_formed(text), MAX_BYTES))

    def _bind(self, call: FunctionCall) -> Callable[[], Any]:
        checked = self._arguments.model_validate_json(msgspec.json.encode(call.input))
        about = Call(call.id, call.run_id, call.actor_id, msgspec.json.decode(call.data))
        by_position, by_name = [], {}
        for index, parameter in enumerate(self._parameters):
            value = getattr(checked, f"field_{index}", about)  # only a `Call` has no field
            if parameter.kind is parameter.POSITIONAL_ONLY:
                by_position.append(value)
            else:
                by_name[parameter.name] = value
        return partial(self.code, *by_position, **by_name)  # type: ignore[arg-type]

    async def _run(self, bound: Callable[[], Any]) -> Any:
        if inspect.iscoroutinefunction(self.code):
            return await bound()
        loop, in_context = asyncio.get_running_loop(), contextvars.copy_context().run
        value = await loop.run_in_executor(_threads(), in_context, _call_for_a_future, bound)
        return await value if inspect.isawaitable(value) else value


def _call_for_a_future(function: Callable[[], R]) -> R:
    """A future cannot carry StopIteration, which `next` raises, and would never be done."""
    try:
        return function()
    except StopIteration as error:
        raise RuntimeError("the function raised StopIteration") from error


def tool_within(value: object) -> Function[..., Any] | None:
    """The value if it is a tool, or else the tool that it wraps as `functools.wraps` does."""
    if inspect.isfunction(value):
        value = inspect.unwrap(value, stop=lambda each: isinstance(each, Function))
    return value if isinstance(value, Function) else None


def _takes_the_call(hint: Any) -> bool:
    """Also as `Call | None`, since otherwise the model could make one up."""
    is_compound = get_origin(hint) in (Annotated, Union, UnionType)
    return hint is Call or (is_compound and any(map(_takes_the_call, get_args(hint))))


def _failure(error: BaseException) -> ToolResult:
    return ToolResult.error(shorten(well_formed(f"{type(error).__name__}: {error}"), MAX_BYTES))


def _name_of(code: object) -> str:
    name = getattr(code, "__name__", "")
    if not callable(code) or not re.fullmatch(r"[A-Za-z0-9_]{1,64}", name):
        raise AgentdError(
            f"{code!r} cannot be a tool. Use a function made with `def`, whose name has at most"
            " 64 letters, digits and underscores, all ASCII."
        )
    return name


def _parameters(code: Callable[..., Any], name: str) -> list[inspect.Parameter]:
    """Its parameters, with their type hints evaluated."""
    try:
        hints = get_type_hints(code, include_extras=True)
    except Exception as error:  # a hint in quotes may hold any expression
        raise AgentdError(
            f'The type hints of the tool "{name}" cannot be read: {error}. Define that type at the'
            " top level of the module, before the tool."
        ) from None
    parameters = inspect.signature(code).parameters.values()
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise AgentdError(f'The tool "{name}" takes {parameter}. Name each of its parameters.')
        if parameter.name == "self":
            raise AgentdError(
                f'The tool "{name}" is a method. Make a tool of it once it has an instance, as in'
                f" `agentd.tool(instance.{name})`."
            )
        if parameter.name not in hints:
            raise AgentdError(
                f'The parameter "{parameter.name}" of the tool "{name}" has no type hint, so the'
                f" model cannot know what to give. Add one, such as `{parameter.name}: str`."
            )
    return [parameter.replace(annotation=hints[parameter.name]) for parameter in parameters]


def _default(parameter: inspect.Parameter) -> Any:
    return ... if parameter.default is parameter.empty else parameter.default


def as_functions(given: Iterable[Callable[..., Any]]) -> list[Function[..., Any]]:
    """A function without the decorator is taken as it would be with `@agentd.tool`."""
    return [each if isinstance(each, Function) else Function(each) for each in given]


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Function[P, R]: ...


@overload
def tool(function: Callable[P, R], /) -> Function[P, R]: ...


@overload
def tool(
    *, read_only: bool = False, idempotent: bool = False, approve: bool = False
) -> _Decorator: ...


def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    read_only: bool = False,
    idempotent: bool = False,
    approve: bool = False,
) -> Any:
    """Makes a tool of a plain or async function.

    A call runs at most once. After a crash it runs again only if it is `read_only` or
    `idempotent`. With `approve`, each call waits for a person's approval.
    """
    effect: FunctionEffect = "at_most_once"
    if read_only:
        effect = "read_only"
    elif idempotent:
        effect = "idempotent"
    make = partial(Function, effect=effect, approve=approve)
    return make if function is None else make(function)
