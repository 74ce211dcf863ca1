"""A client's keys, which make a request safe to repeat."""

import hashlib
from typing import Any, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentd.actors.blueprint import Blueprint


def fingerprint(*parts: Any) -> str:
    """The same for equal values, in any process."""
    encoded = msgspec.json.encode(parts, order="deterministic")
    return hashlib.blake2b(encoded, digest_size=16).hexdigest()


def work_of(actor: Blueprint) -> str:
    """The fingerprint of what decides an actor's result, which prices and limits do not."""
    settings = msgspec.to_builtins(actor.settings) | {"model": actor.settings.model.id}
    for limit in ("max_tokens", "max_iterations", "timeout"):
        settings.pop(limit, None)
    capabilities = replace(actor.capabilities, cost_limit=None)
    return fingerprint(
        actor.task, actor.context, actor.behavior, actor.workflow, capabilities, settings
    )


class RequestKey(Struct, frozen=True, omit_defaults=True):
    name: str
    content: str  # the same name with other content is an error
    replaces: str | None = None  # a finished run that gives the name up

    @classmethod
    def of(cls, key: str | None, *content: Any) -> Self | None:
        return None if key is None else cls(fingerprint(key), fingerprint(*content))
