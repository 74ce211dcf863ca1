"""One connection to an MCP server, through the official SDK."""

import asyncio
import os
import re
import tempfile
import time
from contextlib import AsyncExitStack
from typing import IO

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Tool

from agentd.actors.blueprint import McpServer
from agentd.errors import ToolError
from agentd.programs import search_path
from agentd.text import one_line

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


def describe_error(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, httpx2.HTTPError):
        return type(error).__name__  # its text has the URL, which may have a token in it
    return "it did not answer in time" if isinstance(error, TimeoutError) else one_line(str(error))


class McpSession:
    """A server's connection lives in a task of its own, as the SDK's cancel scopes demand."""

    def __init__(self, server: McpServer, folder: str) -> None:
        self.client: Client | None = None
        self.tools: list[Tool] = []
        self.problem: str | None = None
        self.reported: set[str] = set()
        self.used_at = time.monotonic()
        self.has_tried = asyncio.Event()
        self.task = asyncio.create_task(self._stay_connected(server, folder))

    async def _stay_connected(self, server: McpServer, folder: str) -> None:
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
                    self.client, self.tools = client, tools
                    self.has_tried.set()
                    while (rest := self.used_at + IDLE_SECONDS - time.monotonic()) > 0:
                        await asyncio.sleep(rest)
            except Exception as error:
                log.seek(0)
                named = (
                    f"{server.command}: " if isinstance(error, OSError) and server.command else ""
                )
                self.problem = (
                    f"{named}{describe_error(error)} {one_line(log.read(100_000))[-300:]}".strip()
                )
            finally:
                started, self.client = self.client is not None, None
                self.has_tried.set()
        if not started and self.problem:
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
