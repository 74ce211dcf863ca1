"""What the machine that runs an actor's tools can offer."""

from msgspec import Struct


class Host(Struct, frozen=True, omit_defaults=True):
    root: str  # the folder that every workspace lies in
    home: str = ""  # the user's home folder
    sandbox_problem: str | None = None  # why `bash` cannot be had here, and the fix
    unsandboxed: bool = False
    mcp_commands: bool = True
    embedded: bool = False  # it serves every toolchain
    has_key: bool = True
