"""Values in the shape that the Lua transitions take. Whatever Lua must not parse goes as text."""

import math
from typing import Any

import msgspec

from agentd.actors.blueprint import Blueprint
from agentd.actors.money import nanos
from agentd.text import as_text, well_formed

SUMMARY = 256  # Redis cuts summaries to their exact length; this only spares it the bytes


def json_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def json_fields(record: msgspec.Struct) -> dict[str, str]:
    return {name: json_text(value) for name, value in msgspec.structs.asdict(record).items()}


def value(payload: Any, *, as_json: bool = False) -> dict[str, str]:
    if isinstance(payload, str) and not as_json:
        return {"text": payload, "format": "text"}
    return {"text": json_text(payload), "format": "json"}


def paths(names: list[str] | None) -> str | None:
    return None if names is None else json_text([well_formed(name) for name in names])


def milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else math.ceil(seconds * 1000)


def present(**fields: Any) -> dict[str, Any]:
    """In Lua a JSON null is true, so what is absent is left out."""
    return {name: field for name, field in fields.items() if field is not None}


def child(actor_id: str, blueprint: Blueprint, first_call: object = None) -> dict[str, Any]:
    behavior, limit = blueprint.behavior, blueprint.capabilities.cost_limit
    return present(
        id=actor_id,
        name=blueprint.name,
        kind=blueprint.kind,
        isolation=blueprint.settings.isolation,
        capabilities=json_fields(blueprint.capabilities),
        behavior={
            "prompt": behavior.prompt,
            "tools": json_text(behavior.tools),
            "context": value(behavior.context),
        },
        settings=json_text(blueprint.settings),
        item_count=blueprint.item_count,
        task=blueprint.task,
        context=json_text(blueprint.context) if blueprint.context else None,
        workflow=json_text(blueprint.workflow) if blueprint.workflow else None,
        item=as_text(blueprint.context["item"])[:SUMMARY] if "item" in blueprint.context else None,
        history=blueprint.history,
        first_call=json_text(first_call) if first_call else None,
        limit=None if limit is None else nanos(limit),
        timeout_ms=milliseconds(blueprint.settings.timeout),
    )
