"""MCP servers, through the official SDK. The actors of one run share a server on each worker."""

import asyncio
import os
import re
import tempfile
import time
from contextlib import AsyncExitStack, suppress
from typing import IO, Any

import httpx2
import msgspec
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, EmbeddedResource, TextContent, TextResourceContents, Tool

from agentd.actors.blueprint import McpServer
from agentd.actors.capabilities import covers
from agentd.actors.limits import MAX_BYTES
from agentd.actors.records import ToolCall
from agentd.errors import ToolError, suggest
from agentd.programs import search_path
from agentd.store.lease import Lease
from agentd.text import as_text, digest, one_line, shorten, well_formed
from agentd.tools.toolbox import Toolbox

START_SECONDS = 20.0
CALL_SECONDS = 120.0
IDLE_SECONDS = 600.0  # after which a server is closed
RETRY_SECONDS = 120.0  # for which a server that did not start is left alone


def _expand(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        if found[1].upper().startswith(("AGENTD_", "ANTHROPIC_")):
            raise ToolError(f"{found[1]} is never passed to an MCP server")
        if found[1] not in os.environ:
            raise ToolError(f"the variable {found[1]} is not set on the worker")
        return os.environ[found[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)


def _api_name(server: str, tool: str) -> str:
    """The API takes only some names, and one that it refuses would fail every call."""
    name = f"mcp__{server}__{tool}"
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        return name
    return f"{re.sub('[^A-Za-z0-9_-]', '_', name)[:57]}_{digest(well_formed(name).encode())[:6]}"


def _definition(name: str, tool: Tool) -> dict[str, Any]:
    schema = {**tool.input_schema, "type": "object"}
    for union in ("anyOf", "oneOf", "allOf"):  # not allowed at the top; the server still checks
        for branch in schema.pop(union, []):
            offered = branch.get("properties", {}) if isinstance(branch, dict) else {}
            schema["properties"] = offered | schema.get("properties", {})
    return {
        "name": name,
        "description": well_formed(tool.description or ""),
        "input_schema": schema,
    }


def _text(result: CallToolResult) -> str:
    def part(block: object) -> str:
        if isinstance(block, EmbeddedResource) and isinstance(block.resource, TextResourceContents):
            return block.resource.text
        return (
            block.text if isinstance(block, TextContent) else f"[{type(block).__name__} left out]"
        )

    text = "\n".join(map(part, result.content)) or as_text(result.structured_content or "")
    return shorten(well_formed(text), MAX_BYTES)


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, httpx2.HTTPError):
        return type(error).__name__  # its text has the URL, which may have a token in it
    return "it did not answer in time" if isinstance(error, TimeoutError) else one_line(str(error))


class _Session:
    """A server's connection lives in a task of its own, as the SDK's cancel scopes demand."""

    def __init__(self, name: str, server: McpServer, folder: str) -> None:
        self.client: Client | None = None
        self.tools: dict[str, Tool] = {}
        self.fault: str | None = None
        self.reported: set[str] = set()
        self.used_at = time.monotonic()
        self.settled = asyncio.Event()
        self.task = asyncio.create_task(self._live(name, server, folder))

    async def _live(self, name: str, server: McpServer, folder: str) -> None:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with asyncio.timeout(START_SECONDS) as limit, AsyncExitStack() as stack:
                    client = await self._connect(stack, server, folder, log)
                    page = await client.list_tools()
                    tools = page.tools
                    while page.next_cursor:
                        page = await client.list_tools(cursor=page.next_cursor)
                        tools += page.tools
                    limit.reschedule(None)
                    self.client, self.tools = client, {_api_name(name, t.name): t for t in tools}
                    self.settled.set()
                    while (rest := self.used_at + IDLE_SECONDS - time.monotonic()) > 0:
                        await asyncio.sleep(rest)
            except Exception as error:
                log.seek(0)
                named = (
                    f"{server.command}: " if isinstance(error, OSError) and server.command else ""
                )
                self.fault = (
                    f"{named}{_describe(error)} {one_line(log.read(100_000))[-300:]}".strip()
                )
            finally:
                started, self.client = self.client is not None, None
                self.settled.set()
        if not started and self.fault:
            await asyncio.sleep(RETRY_SECONDS)

    async def _connect(
        self, stack: AsyncExitStack, server: McpServer, folder: str, log: IO[str]
    ) -> Client:
        if server.command:
            command, *args = map(_expand, (server.command, *server.args))
            env = {name: _expand(value) for name, value in server.env.items()}
            env = {"PATH": ":".join(search_path(folder)), **env}
            parameters = StdioServerParameters(command=command, args=args, env=env, cwd=folder)
            return await stack.enter_async_context(Client(stdio_client(parameters, log)))  # type: ignore[arg-type]
        headers = {name: _expand(value) for name, value in server.headers.items()}
        http = await stack.enter_async_context(
            httpx2.AsyncClient(headers=headers, timeout=CALL_SECONDS)
        )
        return await stack.enter_async_context(
            Client(streamable_http_client(_expand(str(server.url)), http_client=http))
        )


class McpServers:
    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self._sessions: dict[bytes, _Session] = {}

    async def tools(self, lease: Lease, whitelist: tuple[str, ...]) -> dict[str, dict[str, Any]]:
        """The definitions of those that the actor may use, by name, in a steady order."""
        wanted = [n for n in lease.settings.mcp_servers if _names_server(whitelist, n)]
        sessions = await asyncio.gather(*(self._session(lease, name) for name in wanted))
        found = {}
        for server, session in zip(wanted, sessions, strict=True):
            if not session or not _names_are_known(lease, whitelist, server, session):
                continue
            for name, tool in session.tools.items():
                names = (name, f"mcp__{server}__{tool.name}")
                lists = (whitelist, lease.capabilities.tools, lease.settings.withheld)
                if [any(covers(tools, n) for n in names) for tools in lists] == [True, True, False]:
                    found[name] = _definition(name, tool)
        return dict(sorted(found.items()))

    def written_name(self, name: str) -> str:
        """The name that a file would use for a tool whose name had to be changed for the API."""
        for session in self._sessions.values():
            if tool := session.tools.get(name):
                return f"mcp__{name.split('__')[1]}__{tool.name}"
        return name

    async def call(self, lease: Lease, call: ToolCall) -> tuple[str, bool]:
        """The output, and whether it is an error."""
        server = next(
            n for n in lease.settings.mcp_servers if call.name.startswith(f"mcp__{n}__"[:57])
        )
        session = await self._session(lease, server)
        if not session or not session.client or call.name not in session.tools:
            raise ToolError(f"The MCP server {server} is not available.")
        try:
            async with asyncio.timeout(CALL_SECONDS):
                result = await session.client.call_tool(session.tools[call.name].name, call.input)
        except Exception as error:
            if "closed" in str(error).lower():
                session.task.cancel()  # the next call starts it again
            raise ToolError(f"The MCP server {server} failed: {_describe(error)}") from None
        return _text(result), result.is_error

    async def _session(self, lease: Lease, name: str) -> _Session | None:
        server, workspace = lease.settings.mcp_servers[name], lease.settings.workspace
        key = msgspec.json.encode([lease.actor.run, name, server, workspace])
        session = self._sessions.get(key)
        is_new = not session or session.task.done() or bool(session.task.cancelling())
        if not session or is_new:
            if server.command and not self._toolbox.host.mcp_commands:
                lease.report_tool_problem(
                    f"mcp__{name}", "left out: this worker needs --allow-mcp-commands"
                )
                return None
            self._sessions = {k: s for k, s in self._sessions.items() if not s.task.done()}
            session = self._sessions[key] = _Session(name, server, self._toolbox.folder(workspace))
        session.used_at = time.monotonic()
        await session.settled.wait()
        if is_new and session.fault:
            lease.report_tool_problem(f"mcp__{name}", f"left out: {session.fault}")
        return session

    async def close(self) -> None:
        for session in self._sessions.values():
            session.task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(5):
                await asyncio.gather(
                    *(s.task for s in self._sessions.values()), return_exceptions=True
                )


def _names_are_known(
    lease: Lease, whitelist: tuple[str, ...], server: str, session: _Session
) -> bool:
    """A misspelt guard would guard nothing, so it costs the actor all of that server's tools."""
    prefix, guards = f"mcp__{server}__", lease.settings.approve + lease.settings.withheld
    known = {*session.tools, *(prefix + tool.name for tool in session.tools.values())}
    unknown = [
        name
        for name in (*guards, *whitelist)
        if session.tools and name.startswith(prefix) and not any(covers([name], k) for k in known)
    ]
    for name in set(unknown) - session.reported:
        session.reported.add(name)
        outcome = f" All of {server}'s tools are left out." if name in guards else ""
        lease.report_tool_problem(
            f"mcp__{server}", f"no tool {name}.{outcome} {suggest(name, known)}"
        )
    return not set(unknown) & set(guards)


def _names_server(tools: tuple[str, ...], server: str) -> bool:
    return covers(tools, f"mcp__{server}__") or any(t.startswith(f"mcp__{server}__") for t in tools)
