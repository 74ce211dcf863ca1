"""Making any text safe to send, to store and to show."""

import hashlib
import json
import re
from typing import Any

import msgspec

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def well_formed(text: str) -> str:
    """Joins split surrogate pairs and replaces lone ones, which neither UTF-8 nor the API takes."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_json(text: str) -> Any:
    """JSON as a model writes it, read into a value that can be written again."""
    value = json.loads(text, parse_constant=str)
    return msgspec.json.decode(well_formed(json.dumps(value, ensure_ascii=False)))


def as_text(value: Any) -> str:
    """Text stays as it is, and any other value becomes JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def printable(text: str) -> str:
    """Text that cannot steer a terminal. Line ends and tabs stay."""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def shorten(text: str, limit: int, how_to_read: str = "") -> str:
    """Keeps the beginning and the end, and says what is missing between them."""
    if len(text) <= limit:
        return text
    head, tail = limit * 3 // 4, len(text) - limit // 4
    advice = how_to_read.format(offset=head)
    return f"{text[:head]}\n[{tail - head:,} characters left out.{advice}]\n{text[tail:]}"
