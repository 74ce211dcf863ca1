"""The user's values and types, as the JSON and the schemas that a run holds."""

from typing import Any

import msgspec
from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import PydanticSerializationError, to_jsonable_python

from agentd.errors import AgentdError
from agentd.text import as_text, well_formed


class ShortSchema(GenerateJsonSchema):
    """Leaves out the fields' titles, which repeat their names in every call of the model."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        """JSON has only text for keys, so pydantic does not say when they have to be numbers."""
        has_numbers = schema.get("keys_schema", {}).get("type") == "int"
        numbers = {"propertyNames": {"pattern": r"^-?\d+$"}} if has_numbers else {}
        return super().dict_schema(schema) | numbers


def explain(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, mistake['loc'])) or 'the value'}: {mistake['msg']}"
        for mistake in error.errors(include_url=False)[:10]
    )


def as_json(value: Any, what: str) -> Any:
    """The value in JSON's own types. Sets are sorted, so that it is the same in any process."""
    try:
        return msgspec.to_builtins(value, order="deterministic", enc_hook=_as_pydantic_writes_it)
    except (PydanticSerializationError, TypeError, ValueError, RecursionError) as error:
        raise AgentdError(
            f"The {what} cannot be stored: {error}. Give text, or what converts to JSON."
        ) from None


def _as_pydantic_writes_it(value: Any) -> Any:
    written = to_jsonable_python(value)
    return _sort_sets(written, value.model_dump()) if isinstance(value, BaseModel) else written


def _sort_sets(written: Any, original: Any) -> Any:
    """pydantic writes a set as a list, in an order that differs from one process to the next."""
    match written, original:
        case list(), set() | frozenset():
            return sorted(written, key=as_text)
        case list(), list() | tuple() if len(written) == len(original):
            return list(map(_sort_sets, written, original))
        case dict(), dict() if len(written) == len(original):
            return dict(
                zip(written, map(_sort_sets, written.values(), original.values()), strict=True)
            )
    return written


def as_input(value: Any) -> str:
    return well_formed(as_text(as_json(value, "input")))
