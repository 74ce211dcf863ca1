"""The items of a `for_each`: a list, or text as a command or a model gives it."""

import re
from collections.abc import Mapping
from typing import Any

from agentd.actors.blueprint import Step
from agentd.actors.limits import MAX_ACTORS
from agentd.text import as_text, parse_json
from agentd.workflows.expressions import ExpressionError, mentions, render

_FENCE = re.compile(
    r"^[ \t]*```[ \t]*(\w*)[ \t]*(?:\n|(?=[\[{]))(.*?)\s?```[ \t]*$", re.DOTALL | re.MULTILINE
)
_START_OF_JSON = re.compile(
    r"""^(?: [\[{] [ \t]*$                    # a bracket on a line of its own
    | `? (?: \[\s*\{? | \{ ) \s* ["']         # a bracket before a string
    | \[ \d+ , [\d, ]* \]$                    # an array of numbers
    | ```json
    | [A-Z][\w']* (?: [ ][\w',]+ )+ :[ ] \["  # an array at the end of a sentence
    )""",
    re.MULTILINE | re.VERBOSE,
)
_ADVICE = "Give the step that makes it an `output_schema`."


def items_of(step: Step, scope: Mapping[str, Any]) -> list[Any]:
    _require_results(step, scope["steps"])
    value = render(step.for_each, scope)
    if isinstance(value, str):
        value = _read(value.replace("\r\n", "\n").removeprefix("\ufeff"))
    if isinstance(value, dict):
        keys = ", ".join(list(value)[:10]) or "none"
        raise ExpressionError(
            f"for_each needs a list, and this is a JSON object (its keys: {keys}). Name the list"
            " in it, as in steps.NAME.result.KEY, or (steps.NAME.result | fromjson).KEY for text."
        )
    if not isinstance(value, list):
        raise ExpressionError(f"for_each needs a list or text, not {as_text(value)[:60]}")
    if len(value) >= MAX_ACTORS:
        raise ExpressionError(
            f"for_each has {len(value):,} items; a run has at most {MAX_ACTORS:,} actors"
        )
    return value


def _require_results(step: Step, ended: Mapping[str, Mapping[str, Any]]) -> None:
    """A failed step's result is its last words, which are no list of items."""
    for name, source in ended.items():
        if source["status"] in ("completed", "skipped"):
            continue
        is_checked = mentions([step.for_each, step.condition], "steps", name, "status")
        if mentions(step.for_each, "steps", name, "result") and not is_checked:
            raise ExpressionError(
                f'for_each has no items, since step "{name}" {source["status"]}: {source["reason"]}'
            )


def _read(text: str) -> Any:
    """JSON, bare or in one code fence, or else the lines that are not blank."""
    if (value := _collection(text)) is not None:
        return value
    fences = list(_FENCE.finditer(text)) if text.count("```") <= 20 else []
    if len(fences) == 1:
        language, content = fences[0].groups()
        if (value := _collection(content)) is not None:
            return value
        if language.lower() == "json" or fences[0][0].strip() == text.strip():
            text = content
    lines = [line for line in text.split("\n") if line.strip()]
    is_json_lines = all(_collection(line) is not None for line in lines[:1] + lines[-1:])
    if not is_json_lines and (found := _START_OF_JSON.search(text)):
        number = text.count("\n", 0, found.start()) + 1
        raise ExpressionError(
            f"for_each cannot tell the items: JSON seems to begin at line {number} of the text,"
            f" but the text is not one valid JSON array. {_ADVICE}"
        )
    return lines


def _collection(text: str) -> list[Any] | dict[str, Any] | None:
    try:
        value = parse_json(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, list | dict) else None
