"""A tool's parameters as a class, from which its description, schema and checks all follow."""

from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from agentd.errors import ToolError
from agentd.tools.tool import Context, Effect, Tool, ToolResult

_NOISE = ("title", "default", "additionalProperties", "minimum", "maximum", "exclusiveMinimum")


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """A tool's parameters. The docstring of each subclass is what the model reads about it."""


A = TypeVar("A", bound=Arguments)


def make_tool(
    name: str,
    arguments: type[A],
    effect: Effect,
    run: Callable[[A, Context], Awaitable[ToolResult]],
) -> Tool[Context]:
    full = msgspec.json.schema(arguments)
    schema = _shortened(full, full["$defs"])
    description = schema.pop("description")
    return Tool(name, description, schema, effect, run, partial(parse_arguments, arguments))


def parse_arguments(kind: type[A], given: dict[str, Any]) -> A:
    """A null for an optional parameter means its default."""
    present = {k: v for k, v in given.items() if v is not None or k in _required(kind)}
    try:
        return msgspec.convert(present, kind, strict=False)
    except msgspec.ValidationError as error:
        names = ", ".join(kind.__struct_fields__)
        raise ToolError(f"Bad arguments: {error}. The parameters are: {names}.") from None


@cache
def _required(kind: type[Arguments]) -> set[str]:
    return {field.name for field in msgspec.structs.fields(kind) if field.required}


def _shortened(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """The schema in as few tokens as say the same to a model, since it goes with every call."""
    if "$ref" in schema:
        return _shortened(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    short = {key: value for key, value in schema.items() if key not in _NOISE and value != []}
    if "anyOf" in short:
        choices = [_shortened(s, definitions) for s in short.pop("anyOf") if s != {"type": "null"}]
        short |= choices[0] if len(choices) == 1 else {"anyOf": choices}
    if schema.get("default") and "description" in short:
        short["default"] = schema["default"]
    if "description" in short:
        short["description"] = " ".join(short["description"].split())
    if "items" in short:
        short["items"] = _shortened(short["items"], definitions)
    if "properties" in short:
        short["properties"] = {
            name: _shortened(value, definitions) for name, value in short["properties"].items()
        }
    return short
