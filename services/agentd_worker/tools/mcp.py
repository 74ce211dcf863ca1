"""MCP servers as a source of tools. The actors of one run share a server on each worker."""

import asyncio
import re
import time
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from mcp.types import CallToolResult, EmbeddedResource, TextContent, TextResourceContents
from mcp.types import Tool as McpTool

from agentd.actors.limits import MAX_BYTES
from agentd.actors.tool_names import ALL_MCP_TOOLS, covers, mcp_name, mcp_server_of
from agentd.errors import ToolError, suggest
from agentd.store.lease import Lease
from agentd.text import as_text, digest, shorten, well_formed
from agentd.tools.call_context import folder_of
from agentd.tools.host import Host
from agentd.tools.tool import Effect, Tool, ToolResult
from agentd_worker.tools.invocation import AgentTool, Invocation
from agentd_worker.tools.mcp_session import CALL_SECONDS, McpSession, describe_error


def _api_name(name: str) -> str:
    """The API takes only some names, and one that it refuses would fail every call."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        return name
    return f"{re.sub('[^A-Za-z0-9_-]', '_', name)[:57]}_{digest(well_formed(name).encode())[:6]}"


def _schema(tool: McpTool) -> dict[str, Any]:
    schema = {**tool.input_schema, "type": "object"}
    for union in ("anyOf", "oneOf", "allOf"):  # not allowed at the top; the server still checks
        for branch in schema.pop(union, []):
            offered = branch.get("properties", {}) if isinstance(branch, dict) else {}
            schema["properties"] = offered | schema.get("properties", {})
    return schema


def _text(result: CallToolResult) -> str:
    def part(block: object) -> str:
        if isinstance(block, EmbeddedResource) and isinstance(block.resource, TextResourceContents):
            return block.resource.text
        return (
            block.text if isinstance(block, TextContent) else f"[{type(block).__name__} left out]"
        )

    text = "\n".join(map(part, result.content)) or as_text(result.structured_content or "")
    return shorten(well_formed(text), MAX_BYTES)


class McpServers:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._sessions: dict[bytes, McpSession] = {}

    async def tools(self, lease: Lease, whitelist: tuple[str, ...]) -> list[AgentTool]:
        """Those that the actor may use, sorted by name."""
        listed = set(map(mcp_server_of, whitelist))
        servers = [
            s for s in lease.settings.mcp_servers if s in listed or ALL_MCP_TOOLS in whitelist
        ]
        sessions = await asyncio.gather(*(self._session(lease, server) for server in servers))
        found: list[AgentTool] = []
        for server, session in zip(servers, sessions, strict=True):
            tools = [self._as_tool(server, tool) for tool in session.tools] if session else []
            if session and _guards_are_known(lease, whitelist, server, session, tools):
                found += (tool for tool in tools if _may_use(lease, whitelist, tool))
        return sorted(found, key=lambda tool: tool.name)

    def _as_tool(self, server: str, tool: McpTool) -> AgentTool:
        written = mcp_name(server, tool.name)
        return Tool(
            name=_api_name(written),
            description=well_formed(tool.description or ""),
            schema=_schema(tool),
            effect=Effect.AT_MOST_ONCE,
            run=partial(self._call, server, tool.name),
            aliases=(written,),
        )

    async def _call(
        self, server: str, tool: str, arguments: dict[str, Any], invocation: Invocation
    ) -> ToolResult:
        session = await self._session(invocation.agent.lease, server)
        if not session or not session.client:
            raise ToolError(f"The MCP server {server} is not available.")
        try:
            async with asyncio.timeout(CALL_SECONDS):
                result = await session.client.call_tool(tool, arguments)
        except Exception as error:
            if "closed" in str(error).lower():
                session.task.cancel()  # the next call starts it again
            raise ToolError(f"The MCP server {server} failed: {describe_error(error)}") from None
        return ToolResult(_text(result), result.is_error)

    async def _session(self, lease: Lease, name: str) -> McpSession | None:
        server, workspace = lease.settings.mcp_servers[name], lease.settings.workspace
        if server.command and not self._host.mcp_commands:
            lease.report_tool_problem(
                mcp_name(name), "left out: this worker needs --allow-mcp-commands"
            )
            return None
        key = msgspec.json.encode([lease.actor.run, name, server, workspace])
        session = self._sessions.get(key)
        is_new = not session or session.task.done() or bool(session.task.cancelling())
        if not session or is_new:
            self._sessions = {k: s for k, s in self._sessions.items() if not s.task.done()}
            session = self._sessions[key] = McpSession(server, folder_of(self._host, workspace))
        session.used_at = time.monotonic()
        await session.has_tried.wait()
        if is_new and session.problem:
            lease.report_tool_problem(mcp_name(name), f"left out: {session.problem}")
        return session

    async def close(self) -> None:
        tasks = [session.task for session in self._sessions.values()]
        for task in tasks:
            task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(5):
                await asyncio.gather(*tasks, return_exceptions=True)


def _may_use(lease: Lease, whitelist: tuple[str, ...], tool: AgentTool) -> bool:
    def is_in(listed: tuple[str, ...]) -> bool:
        return any(covers(listed, name) for name in (tool.name, *tool.aliases))

    return (
        is_in(whitelist) and is_in(lease.capabilities.tools) and not is_in(lease.settings.withheld)
    )


def _guards_are_known(
    lease: Lease,
    whitelist: tuple[str, ...],
    server: str,
    session: McpSession,
    tools: list[AgentTool],
) -> bool:
    """A misspelt guard would guard nothing, so it costs the actor all of that server's tools."""
    guards = lease.settings.approve + lease.settings.withheld
    known = {name for tool in tools for name in (tool.name, *tool.aliases)}
    named = {name for name in (*guards, *whitelist) if known and mcp_server_of(name) == server}
    unknown = {name for name in named if not any(covers([name], each) for each in known)}
    for name in unknown - session.reported:
        session.reported.add(name)
        effect = f" All of {server}'s tools are left out." if name in guards else ""
        problem = f"no tool {name}.{effect} {suggest(name, known)}"
        lease.report_tool_problem(mcp_name(server), problem)
    return unknown.isdisjoint(guards)
