"""Results that have to fit a JSON Schema."""

import re
from collections.abc import Iterator
from datetime import datetime, time
from functools import cache
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from agentd.text import parse_json

_FENCED = re.compile(r"```(?:json)?[ \t]*\n(.*?)\n[ \t]*```", re.DOTALL | re.IGNORECASE)
_FORMATS = FormatChecker(["date", "uuid", "ipv4", "ipv6"])


@_FORMATS.checks("date-time", raises=ValueError)
def _is_a_moment(value: object) -> bool:
    """It need not have a time zone, as a Python `datetime` need not."""
    return not isinstance(value, str) or bool(datetime.fromisoformat(value))


@_FORMATS.checks("time", raises=ValueError)
def _is_a_time(value: object) -> bool:
    return not isinstance(value, str) or bool(time.fromisoformat(value))


def schema_problem(schema: dict[str, Any]) -> str | None:
    resolver = Registry[Any]().resolver_with_root(DRAFT202012.create_resource(schema))
    try:
        Draft202012Validator.check_schema({"$schema": schema.get("$schema", "")})
        validator_for(schema, Draft202012Validator).check_schema(schema)
        for reference in _references(schema):
            resolver.lookup(reference)
    except SchemaError as error:
        return f"not a JSON Schema: {error.message}"
    except (Unresolvable, ValueError, TypeError) as error:
        return f"a $ref must point into this schema: {str(error)[:100]}"
    return None


def _references(value: Any) -> list[str]:
    if isinstance(value, dict):
        own = [value["$ref"]] if isinstance(value.get("$ref"), str) else []
        return own + _references(list(value.values()))
    return [ref for item in value for ref in _references(item)] if isinstance(value, list) else []


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    """`re` could not be stopped, and would stall every lease of the worker."""
    try:
        if isinstance(value, str) and not regex.search(pattern, value, concurrent=True, timeout=2):
            yield ValidationError(f"{value[:200]!r} does not match {pattern!r}")
    except TimeoutError:
        yield ValidationError(f"it takes too long to match {pattern!r}")


@cache
def _patient(draft: Any) -> Any:
    return extend(draft, {"pattern": _pattern})  # type: ignore[no-untyped-call]


def conform(text: str, schema: dict[str, Any]) -> Any:
    """The JSON value in `text`, bare or in one code fence. A ValueError explains a miss."""
    fenced = _FENCED.findall(text)
    try:
        try:
            value = parse_json(text)
        except ValueError:
            if len(fenced) != 1:
                raise
            value = parse_json(fenced[0])
        validator = _patient(validator_for(schema, Draft202012Validator))(
            schema, registry=Registry(), format_checker=_FORMATS
        )
        miss = best_match(validator.iter_errors(value))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if miss:
        raise ValueError(f"at {miss.json_path}, {miss.message[:500]}")
    return value
