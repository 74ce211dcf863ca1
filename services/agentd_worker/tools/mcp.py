"""MCP servers as a source of tools."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from mcp.types import CallToolResult
from mcp.types import Tool as McpTool

from agentd.actors.records import NotStarted
from agentd.actors.tool_names import ALL_MCP_TOOLS, covers, mcp_name, mcp_server_of
from agentd.errors import ToolError, suggest
from agentd.store.connection import Connection
from agentd.store.lease import Lease, LeaseEnded
from agentd.store.refusals import LeaseLost
from agentd.text import well_formed
from agentd.tools.host import Host
from agentd.tools.threads import in_a_thread
from agentd.tools.tool import Effect, Tool, ToolResult
from agentd_worker.agent import Agent
from agentd_worker.tools.invocation import AgentTool, Invocation
from agentd_worker.tools.mcp_conversion import api_name, as_result
from agentd_worker.tools.mcp_session import McpSession, NotSent, describe_error
from agentd_worker.tools.mcp_sessions import McpSessions

_COMMANDS_REFUSED = "this worker needs --allow-mcp-commands"


class McpServers:
    def __init__(self, redis: Connection, host: Host) -> None:
        self._host, self._sessions = host, McpSessions(redis, host)

    async def tools(self, agent: Agent) -> list[AgentTool]:
        """Those that the actor may use, sorted by name. If it needs one that is down, it waits."""
        lease, whitelist = agent.lease, agent.conversation.behavior.tools
        listed = set(map(mcp_server_of, whitelist))
        servers = [
            s for s in lease.settings.mcp_servers if s in listed or ALL_MCP_TOOLS in whitelist
        ]
        sessions = await asyncio.gather(*(self._session(agent, server) for server in servers))
        found: list[AgentTool] = []
        for server, session in zip(servers, sessions, strict=True):
            if session and not session.problem:
                found += self._tools_of(lease, whitelist, server, session)
                continue
            problem = session.problem if session else _COMMANDS_REFUSED
            if _is_needed(agent, server):
                await _await_server(lease, server, str(problem))
            _report(lease, session, mcp_name(server), f"left out: {problem}")
        return sorted(found, key=lambda tool: tool.name)

    async def close(self) -> None:
        await self._sessions.close()

    async def _session(self, agent: Agent, server: str) -> McpSession | None:
        if agent.lease.settings.mcp_servers[server].command and not self._host.mcp_commands:
            return None
        return await self._sessions.get(agent.lease, server, is_needed=_is_needed(agent, server))

    def _tools_of(
        self, lease: Lease, whitelist: tuple[str, ...], server: str, session: McpSession
    ) -> list[AgentTool]:
        for name, problem in session.tools.refused.items():
            if _may_use(lease, whitelist, written := mcp_name(server, name)):
                _report(lease, session, well_formed(written), f"left out: {problem}")
        if not _guards_are_known(lease, whitelist, server, session):
            return []
        usable = (
            t for t in session.tools.usable if _may_use(lease, whitelist, mcp_name(server, t.name))
        )
        return [self._as_tool(server, tool) for tool in usable]

    def _as_tool(self, server: str, tool: McpTool) -> AgentTool:
        written = mcp_name(server, tool.name)
        only_reads = tool.annotations and tool.annotations.read_only_hint
        return Tool(
            name=api_name(written),
            description=well_formed(tool.description or ""),
            schema=tool.input_schema,
            effect=Effect.READS if only_reads else Effect.AT_MOST_ONCE,
            run=partial(self._call, server, tool.name),
            aliases=(written,),
        )

    async def _call(
        self, server: str, tool: str, arguments: dict[str, Any], invocation: Invocation
    ) -> ToolResult:
        agent = invocation.agent
        try:
            result = await self._deliver(agent, server, tool, arguments)
        except NotSent as problem:
            if not _is_needed(agent, server):
                raise ToolError(f"Not run: the MCP server {server} is down: {problem}") from None
            if invocation.call.id in agent.conversation.started:
                agent.note(NotStarted(invocation.call.id))
            await _await_server(agent.lease, server, str(problem))
        except Exception as error:
            failure = well_formed(describe_error(error))
            raise ToolError(f"The MCP server {server} failed: {failure}") from None
        return await in_a_thread(lambda: as_result(result))

    async def _deliver(
        self, agent: Agent, server: str, tool: str, arguments: dict[str, Any]
    ) -> CallToolResult:
        """If the server has dropped the session, it tries once more, in a new one."""
        session = partial(self._sessions.get, agent.lease, server, is_needed=True)
        try:
            return await (await session()).call(tool, arguments)
        except NotSent:
            return await (await session()).call(tool, arguments)


def _is_needed(agent: Agent, server: str) -> bool:
    """Whether its tools are named, or a person has approved a call of one that has yet to run."""
    lease, conversation = agent.lease, agent.conversation
    waiting = conversation.calls_without_result.values()
    approved = (call.name for call in waiting if _is_approved(agent, call.id))
    named = (*conversation.behavior.tools, *lease.capabilities.tools, *lease.settings.approve)
    return server in map(mcp_server_of, (*named, *approved))


def _is_approved(agent: Agent, call_id: str) -> bool:
    decision = agent.conversation.decisions.get(call_id)
    return bool(decision and decision.approved)


async def _await_server(lease: Lease, server: str, problem: str) -> NoReturn:
    with suppress(LeaseEnded):
        await lease.request("await_mcp_server", reason=f"{server}: {problem}")
    raise LeaseLost  # neighbouring calls may have results that were not stored: keep nothing


def _report(lease: Lease, session: McpSession | None, tool: str, problem: str) -> None:
    """Once for each session."""
    reported = session.reported if session else set()
    if f"{tool} {problem}" not in reported:
        reported.add(f"{tool} {problem}")
        lease.report_tool_problem(tool, problem)


def _may_use(lease: Lease, whitelist: tuple[str, ...], written: str) -> bool:
    def is_in(listed: tuple[str, ...]) -> bool:
        return covers(listed, written) or covers(listed, api_name(written))

    return (
        is_in(whitelist) and is_in(lease.capabilities.tools) and not is_in(lease.settings.withheld)
    )


def _guards_are_known(
    lease: Lease, whitelist: tuple[str, ...], server: str, session: McpSession
) -> bool:
    """A misspelt guard would guard nothing, so it costs the actor all of that server's tools."""
    guards = lease.settings.approve + lease.settings.withheld
    names = (*(tool.name for tool in session.tools.usable), *session.tools.refused)
    known = {mcp_name(server, name) for name in names}
    known |= set(map(api_name, known))
    named = {name for name in (*guards, *whitelist) if known and mcp_server_of(name) == server}
    unknown = {name for name in named if not any(covers([name], each) for each in known)}
    for name in sorted(unknown):
        effect = f" All of {server}'s tools are left out." if name in guards else ""
        _report(lease, session, mcp_name(server), f"no tool {name}.{effect} {suggest(name, known)}")
    return unknown.isdisjoint(guards)
