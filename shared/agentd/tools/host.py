"""What the machine that runs an actor's tools can offer."""

from msgspec import Struct

from agentd.errors import AgentdError


class Host(Struct, frozen=True, omit_defaults=True):
    root: str  # the folder that every workspace lies in
    home: str = ""  # the user's home folder
    sandbox_problem: str | None = None  # why `bash` cannot be had here, and the fix
    unsandboxed: bool = False
    mcp_commands: bool = True
    embedded: bool = False  # it serves every toolchain
    has_key: bool = True

    def require_key(self) -> None:
        if not self.has_key:
            where = "" if self.embedded else " on the workers"
            raise AgentdError(
                f"ANTHROPIC_API_KEY is not set{where}. Set it to a key from the Anthropic Console,"
                " or try agentd without one: --script FILE."
            )
