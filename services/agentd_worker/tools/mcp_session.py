"""One connection to an MCP server, through the official SDK."""

import asyncio
import logging
import os
import re
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import IO, Any

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from mcp.types import CallToolResult, JSONRPCResponse, Tool

from agentd.actors.blueprint import McpServer
from agentd.errors import ToolError
from agentd.executables import search_path
from agentd.text import one_line, well_formed
from agentd_worker.tools.mcp_conversion import ToolList, check_tools, remove_malformed

START_SECONDS = 20.0
CALL_SECONDS = 120.0
# The SDK gives a server a process group, but ends that only if the server does not end by itself.
_END_WITH_THE_WORKER = "(while kill -0 $PPID; do sleep 2; done; kill -KILL 0) >/dev/null 2>&1"
_WITH_ITS_CHILDREN = ("-c", f'{_END_WITH_THE_WORKER} & "$@"; kill -KILL 0', "sh")

# It logs a traceback for faults that are reported here in plain words.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class NotSent(Exception):
    """The call has not reached the tool, since its session is gone."""


def _expand(text: str) -> str:
    """Fills in `${VAR}` and `${VAR:-default}`."""

    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name.upper().startswith(("AGENTD_", "ANTHROPIC_")):
            raise ToolError(f"{name} is never passed to an MCP server")
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            raise ToolError(f"the variable {name} is not set on the worker")
        return os.environ[name]

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value, text)


def describe_error(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error.__cause__, httpx2.HTTPError):
        error = error.__cause__
    if isinstance(error, httpx2.HTTPStatusError):
        return f"HTTP {error.response.status_code}"
    if isinstance(error, httpx2.HTTPError):
        return type(error).__name__  # its text has the URL, which may have a token in it
    return "it did not answer in time" if isinstance(error, TimeoutError) else one_line(str(error))


def _was_not_delivered(error: MCPError) -> bool:
    if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
        return True
    # Many servers answer an unknown session with a 400 and these words, in place of a 404.
    return isinstance(error, SessionNotFoundError) or "valid session id" in str(error).lower()


def _last_line(log: IO[bytes]) -> str:
    """Of a server's standard error: the last that names an error, or else the last of all."""
    log.seek(max(log.seek(0, os.SEEK_END) - 10_000, 0))
    lines = [line for line in log.read().decode(errors="replace").splitlines() if line.strip()]
    errors = [line for line in lines[-20:] if re.search(r"(Error|Exception)\b.*:", line)]
    return one_line((errors or lines or [""])[-1])[:300]


def _why_not_started(error: Exception, last_line: str) -> str:
    cause = describe_error(error)
    if isinstance(error, TimeoutError) and last_line:
        return f"{cause}, and last said: {last_line}"
    return last_line or cause


class McpSession:
    """A server's connection lives in a task of its own, as the SDK's cancel scopes demand."""

    def __init__(self, server: McpServer, folder: str) -> None:
        self.tools = ToolList([], {})
        self.problem: str | None = None  # why it did not start
        self.reported: set[str] = set()
        self.used_at = time.monotonic()
        self.has_tried = asyncio.Event()
        self._client: Client | None = None
        self._malformed: dict[str, str] = {}  # tools, each with its fault
        self._version: str | None = None  # of the protocol
        self._calls = 0
        self._is_over, self._may_close = False, asyncio.Event()
        self.task = asyncio.create_task(self._stay_connected(server, folder))

    @property
    def is_over(self) -> bool:
        return self._is_over or self.task.done()

    def close(self) -> None:
        """It takes no more calls, and ends once those under way have."""
        self._is_over = True
        if not self.has_tried.is_set():
            self.task.cancel()
        if not self._calls:
            self._may_close.set()

    async def call(self, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        if not self._client or self.is_over:
            raise NotSent(self.problem or "its connection has closed")
        self._calls += 1
        try:
            async with asyncio.timeout(CALL_SECONDS):
                return await self._client.call_tool(tool, arguments)
        except MCPError as error:
            if _was_not_delivered(error):
                self._is_over = True
                raise NotSent(describe_error(error)) from None
            self._is_over |= isinstance(error, ConnectionClosedError)
            raise
        finally:
            self._calls, self.used_at = self._calls - 1, time.monotonic()
            if self._is_over:
                self.close()

    async def _stay_connected(self, server: McpServer, folder: str) -> None:
        log = None
        try:
            log = tempfile.TemporaryFile()  # noqa: SIM115 (it is read after an error)
            await self._serve(server, folder, log)
        except Exception as error:
            if not self.has_tried.is_set():
                self.problem = well_formed(_why_not_started(error, _last_line(log) if log else ""))
        finally:
            self._client, self._is_over = None, True
            self.has_tried.set()
            if log:
                log.close()

    async def _serve(self, server: McpServer, folder: str, log: IO[bytes]) -> None:
        async with asyncio.timeout(START_SECONDS) as limit, AsyncExitStack() as stack:
            transport = await _transport(stack, server, folder, log)
            client = await stack.enter_async_context(Client(self._noticing_its_end(transport)))
            self._version = client.protocol_version
            listed = await _list_tools(client)
            limit.reschedule(None)
            self._client, self.tools = client, await asyncio.to_thread(check_tools, listed)
            self.tools.refused.update(self._malformed)
            self.has_tried.set()
            await self._may_close.wait()

    def _drop_malformed_tools(self, received: Any) -> None:
        """The SDK would refuse a whole list of tools for one that breaks the protocol."""
        reply = received.message if isinstance(received, SessionMessage) else None
        if isinstance(reply, JSONRPCResponse) and self._version:
            self._malformed |= remove_malformed(reply.result, self._version)

    @asynccontextmanager
    async def _noticing_its_end(self, transport: Any) -> AsyncIterator[tuple[Any, Any]]:
        """The SDK cannot say whether a server went before a call or during it. This can."""
        inlet, outlet = anyio.create_memory_object_stream[Any]()

        async def pass_on(incoming: Any) -> None:
            with inlet, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    self._drop_malformed_tools(message)
                    await inlet.send(message)
            if self.has_tried.is_set():
                self.close()

        async with transport as (incoming, outgoing), anyio.create_task_group() as tasks:
            tasks.start_soon(pass_on, incoming)
            yield outlet, outgoing
            tasks.cancel_scope.cancel()


async def _list_tools(client: Client) -> list[Tool]:
    page = await client.list_tools()
    tools = page.tools
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


async def _transport(stack: AsyncExitStack, server: McpServer, folder: str, log: IO[bytes]) -> Any:
    if server.command:
        args = [*_WITH_ITS_CHILDREN, *map(_expand, (server.command, *server.args))]
        env = {name: _expand(value) for name, value in server.env.items()}
        env = {"PATH": ":".join(search_path(folder)), **env}
        parameters = StdioServerParameters(command="/bin/sh", args=args, env=env, cwd=folder)
        return stdio_client(parameters, log)  # type: ignore[arg-type]
    url = _expand(str(server.url))
    headers = {name: _expand(value) for name, value in server.headers.items()}
    if server.sse:
        return sse_client(url, headers, timeout=START_SECONDS)
    http = httpx2.AsyncClient(headers=headers, timeout=CALL_SECONDS)
    return streamable_http_client(
        url, http_client=await stack.enter_async_context(http), keep_open_on_network_error=True
    )
