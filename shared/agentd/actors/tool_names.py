"""The names of tools, as grants and whitelists hold them. Only this file knows the MCP prefix."""

from collections.abc import Iterable

ACTOR_TOOLS = ("send", "create", "become")
IMPLIED_TOOLS = ("wait", "cancel", "read_more")  # they come with others, and are never granted
_MCP = "mcp__"
ALL_MCP_TOOLS = f"{_MCP}*"


def tool_name(written: str) -> str:
    """Built-in tools take any letter case, and `mcp__SERVER` means all of that server's."""
    name = written.strip()
    if not is_mcp(name.lower()):
        return name.lower()
    rest = name[len(_MCP) :]
    return _MCP + rest if "__" in rest or rest == "*" else mcp_name(rest, "*")


def covers(tools: Iterable[str], name: str) -> bool:
    """Whether the list has that name, or a pattern such as `mcp__web__*` that matches it."""
    return any(name == t or (t.endswith("*") and name.startswith(t[:-1])) for t in tools)


def is_mcp(name: str) -> bool:
    return name.startswith(_MCP)


def mcp_name(server: str, tool: str | None = None) -> str:
    """The name of a server's tool, or with no tool that of the server itself."""
    return f"{_MCP}{server}" if tool is None else f"{_MCP}{server}__{tool}"


def mcp_server_of(name: str) -> str | None:
    """The server that a name or pattern belongs to, if it is one server."""
    return name.split("__")[1] if is_mcp(name) and name != ALL_MCP_TOOLS else None
