"""Checking values against their keys, in words that say where, what, and the fix."""

from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from agentd.definitions.parsing.problems import Place, key_form
from agentd.definitions.parsing.schema import CapabilityKeys, GrantKeys, Keys, PriceKeys, ServerKeys
from agentd.errors import suggest

K = TypeVar("K", bound=Keys)
_CLAUDE_CODE_ONLY = ("agent", "background", "context", "memory", "skills")
_NESTED: dict[object, type[Keys]] = {
    "capabilities": CapabilityKeys,
    "files": GrantKeys,
    "price": PriceKeys,
    "mcp_servers": ServerKeys,
}


def validate(kind: type[K], given: Any, place: Place) -> K:
    """Reports each bad key, and gives the good ones, so that checking can go on."""
    if not isinstance(given, dict):
        place.report("expected keys and values here, such as `name: review`.")
        return kind.model_construct()
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        mistakes = error.errors(include_url=False)
    for mistake in mistakes[:100]:
        place.at(*mistake["loc"]).report(_explain(kind, mistake))
    bad = {key_form(mistake["loc"][0]) for mistake in mistakes if mistake["loc"]}
    try:
        return kind.model_validate({k: v for k, v in given.items() if key_form(k) not in bad})
    except ValidationError:
        return kind.model_construct()


def _explain(kind: type[Keys], mistake: ErrorDetails) -> str:
    path = [part for part in mistake["loc"] if isinstance(part, str) and "[" not in part]
    key = path[-1] if path else ""
    if mistake["type"] == "extra_forbidden":
        if (
            len(path) == 1
            and key in CapabilityKeys.model_fields
            and "capabilities" in kind.model_fields
        ):
            return f'"{key}" belongs under "capabilities".'
        if key_form(key) == "hooks":
            return 'agentd has nothing like "hooks", and cannot guard what they do. Remove the key.'
        if key_form(key) in _CLAUDE_CODE_ONLY:
            return f'agentd has nothing like Claude Code\'s "{key}". Remove the key.'
        owner = next((_NESTED[p] for p in reversed(path[:-1]) if p in _NESTED), kind)
        known = [*owner.spellings()]
        if "capabilities" in known:
            known += [f"capabilities.{name}" for name in CapabilityKeys.model_fields]
        return f'unknown key "{key}". {suggest(key, known)}'
    if mistake["type"] == "missing":
        return f'"{key}" is missing.'
    if mistake["type"] == "value_error":
        message = mistake["msg"].removeprefix("Value error, ")
    elif mistake["type"] in ("model_type", "dict_type"):
        message = "should be keys and values."
    else:
        message = f"{mistake['msg'].removeprefix('Input ')}, not {str(mistake['input'])[:60]!r}."
    return f"{key}: {message}" if key else message
