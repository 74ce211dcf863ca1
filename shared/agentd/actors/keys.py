"""A client's keys, which make a request safe to repeat."""

import hashlib
from typing import Any, Self

import msgspec
from msgspec import Struct


def fingerprint(*parts: Any) -> str:
    """The same for equal values, in any process."""
    encoded = msgspec.json.encode(parts, order="deterministic")
    return hashlib.blake2b(encoded, digest_size=16).hexdigest()


class RequestKey(Struct, frozen=True, omit_defaults=True):
    name: str
    content: str  # the same name with other content is an error
    replaces: str | None = None  # a finished run that gives the name up

    @classmethod
    def of(cls, key: str | None, *content: Any) -> Self | None:
        return None if key is None else cls(fingerprint(key), fingerprint(*content))
