"""The user's values and types, as the JSON and the schemas that a run holds."""

from typing import Any

import msgspec
from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError, to_jsonable_python

from agentd.errors import AgentdError
from agentd.text import as_text, well_formed


class ShortSchema(GenerateJsonSchema):
    """Leaves out the fields' titles, which repeat their names in every call of the model."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def explain(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, mistake['loc'])) or 'the value'}: {mistake['msg']}"
        for mistake in error.errors(include_url=False)[:10]
    )


def as_json(value: Any, what: str) -> Any:
    """The value in JSON's own types. Sets are sorted, so that it is the same in any process."""
    try:
        return msgspec.to_builtins(value, order="deterministic", enc_hook=to_jsonable_python)
    except (PydanticSerializationError, TypeError, ValueError, RecursionError) as error:
        raise AgentdError(
            f"The {what} cannot be stored: {error}. Give text, or what converts to JSON."
        ) from None


def as_input(value: Any) -> str:
    return well_formed(as_text(as_json(value, "input")))
