"""The files in `lua/`, joined into the one program that Redis runs."""

import hashlib
from functools import cache
from pathlib import Path

from agentd.actors.events import FORMAT

_LUA = Path(__file__).with_name("lua")


@cache
def lua_program() -> tuple[str, str]:
    """Its text, and the SHA-1 by which Redis knows it."""
    libraries, transitions = _LUA.glob("lib/*.lua"), _LUA.glob("transitions/*/*.lua")
    opening = [_LUA / "prelude.lua", _LUA / "fields.lua"]
    files = [*opening, *sorted(libraries), *sorted(transitions), _LUA / "dispatch.lua"]
    text = "\n".join([f"local FORMAT = {FORMAT}", *(file.read_text("utf-8") for file in files)])
    return text, hashlib.sha1(text.encode()).hexdigest()
