"""The files in `lua/`, joined into the one program that Redis runs."""

import hashlib
from functools import cache
from pathlib import Path

from agentd.actors.events import FORMAT

_LUA = Path(__file__).with_name("lua")


@cache
def lua_program() -> tuple[str, str]:
    """Its text, and the SHA-1 by which Redis knows it."""
    libraries = sorted(_LUA.glob("lib/*.lua"))
    tables = [f"local {file.stem.title().replace('_', '')} = {{}}" for file in libraries]
    files = [_LUA / "prelude.lua", _LUA / "fields.lua", *libraries]
    files += [*sorted(_LUA.glob("transitions/*/*.lua")), _LUA / "dispatch.lua"]
    parts = [f"local FORMAT = {FORMAT}", *tables, *(file.read_text("utf-8") for file in files)]
    text = "\n".join(parts)
    return text, hashlib.sha1(text.encode()).hexdigest()
