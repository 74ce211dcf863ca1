"""The files in `lua/`, joined into the one program that Redis runs."""

import hashlib
import re
from functools import cache
from pathlib import Path

from agentd.actors.events import FORMAT

_LUA = Path(__file__).with_name("lua")


@cache
def lua_program() -> tuple[str, str]:
    """Its text, and the SHA-1 by which Redis knows it."""
    libraries = sorted(_LUA.glob("lib/*.lua"))
    parts = [
        f"local FORMAT = {FORMAT}",
        *(f"local {_table_of(file)} = {{}}" for file in libraries),
        _text(_LUA / "prelude.lua"),
        _text(_LUA / "fields.lua"),
        *(f"on_first_use({_table_of(file)}, function()\n{_text(file)}end)" for file in libraries),
        *(_if_posted(_text(file)) for file in sorted(_LUA.glob("transitions/*/*.lua"))),
        _text(_LUA / "dispatch.lua"),
    ]
    text = "\n".join(parts)
    return text, hashlib.sha1(text.encode()).hexdigest()


@cache
def lua_query(name: str) -> str:
    """A script that only reads, and that Redis runs by itself."""
    return _text(_LUA / f"{name}.lua")


def _text(file: Path) -> str:
    return file.read_text("utf-8")


def _table_of(library: Path) -> str:
    return library.stem.title().replace("_", "")


def _if_posted(definitions: str) -> str:
    names = re.findall(r"\btransitions\.(\w+)", definitions)
    condition = " or ".join(f"is_posted.{name}" for name in names)
    return f"if {condition} then\n{definitions}end"
