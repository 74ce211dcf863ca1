"""Ids that a model can copy and a person can type."""

import re
import secrets

HUMAN = "human"
_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"
_DIGITS = bytes.maketrans(bytes(range(256)), _ALPHABET.encode() * 8)


def new_id(name: str) -> str:
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:24].rstrip("-") or "actor"
    return f"{stem}-{secrets.token_bytes(8).translate(_DIGITS).decode()}"
