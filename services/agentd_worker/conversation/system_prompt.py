"""The system prompt and the tool definitions: all of a request that comes before its messages."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from agentd.actors.blueprint import Behavior, Blueprint, Settings
from agentd.actors.capabilities import Capabilities
from agentd.actors.grants import Access
from agentd.actors.network import describe_network
from agentd.actors.tool_names import ACTOR_TOOLS
from agentd.store.lease import Lease
from agentd.text import as_text, digest, well_formed
from agentd.tools.builtin import builtin_tools
from agentd.tools.workspace import Workspace
from agentd_worker.agent import Agent
from agentd_worker.context import WorkerContext
from agentd_worker.conversation import frames
from agentd_worker.conversation.project_prompt import project_prompt
from agentd_worker.model.request import ModelRequest, text_block
from agentd_worker.tools.invocation import AgentTool
from agentd_worker.tools.offered import own_tools

_CACHEABLE_BYTES = 2048  # no model caches a prefix under 512 tokens
_FRAME_BYTES = 128  # that a frame, or a line of identity, adds to its content
_PROTECTED_BYTES = 400  # that the list of protected paths seldom exceeds
_MOST_LISTED = 12
_DIFFERS_IN_EVERY_RUN = re.compile(r"^((actor|parent|customer)_id|Date): .*\n", re.MULTILINE)


class Preamble(NamedTuple):
    request: ModelRequest  # with no messages yet
    fingerprint: str  # thinking can be sent again only while this stays the same
    shared_prefix: str | None  # names the part that siblings have in common, if it can be cached


@cache
def instructions(name: str) -> str:
    file = files("agentd_worker.conversation") / "prompts" / f"{name}.md"
    return file.read_text("utf-8").strip()


async def preamble(agent: Agent, tools: Iterable[AgentTool]) -> Preamble:
    lease = agent.lease
    if agent.identity is None:
        agent.project = await _project(agent.worker, lease.actor.run, lease)
        agent.identity = "\n".join([*_identity(lease), *await _surroundings(agent)])
        if isolation := lease.settings.isolation or (agent.setup.branch and "worktree"):
            agent.identity += f"\n{instructions(isolation)}"
        if lease.settings.isolation == "worktree" and lease.settings.verify:
            agent.identity += f"\nThe merge has to pass this check: {lease.settings.verify}"
    shared = _shared_part(lease.settings, agent.conversation.behavior, tools, agent.project)
    request = msgspec.structs.replace(shared, system=(*shared.system, text_block(agent.identity)))
    name = _digest_of(shared.encode())
    return Preamble(request, digest(f"{name}{agent.identity}".encode()), _prefix(shared, name))


def prompt_digest(agent: Agent, tools: Iterable[AgentTool]) -> str:
    """Of the model and the preamble, for `--reuse`. No id and no date may change it.

    The behavior may hold ids, so reuse compares that apart.
    """
    shared = _shared_part(agent.lease.settings, Behavior(), tools, agent.project)
    own = _DIFFERS_IN_EVERY_RUN.sub("", agent.identity or "")
    return digest(msgspec.json.encode([_digest_of(shared.encode()), own, agent.setup.script]))


async def first_request(
    worker: WorkerContext, run_id: str, child: Blueprint
) -> tuple[int, str | None]:
    """About the most bytes that a new agent's first request can have, and its shared prefix."""
    tools = own_tools(child.capabilities, child.behavior.tools)
    project = await _project(worker, run_id, child)
    shared = _shared_part(child.settings, child.behavior, tools, project)
    own = len(msgspec.json.encode([child.task, child.context, child.capabilities]))
    own += _FRAME_BYTES * (4 + len(child.context))
    if _has_files(child.capabilities):
        own += _PROTECTED_BYTES + len(worker.toolbox.host.root)
    return shared.size() + own, _prefix(shared, _digest_of(shared.encode()))


def _shared_part(
    settings: Settings, behavior: Behavior, tools: Iterable[AgentTool], project: str
) -> ModelRequest:
    """Each cache breakpoint stands before something that fewer actors have in common."""
    definitions = {tool.name: tool.definition for tool in tools}
    actor_tools = tuple(name for name in ("wait", *ACTOR_TOOLS) if name in definitions)
    system = [_how_to_work(actor_tools, project)]
    if text := _behavior(behavior, settings.output_schema):
        system.append(text_block(text, cached=True))
    return ModelRequest.of(settings, [], tools=tuple(definitions.values()), system=tuple(system))


def _prefix(shared: ModelRequest, name: str) -> str | None:
    return name if shared.size() > _CACHEABLE_BYTES else None


_digest_of = lru_cache(maxsize=64)(digest)


@lru_cache(maxsize=64)
def _how_to_work(actor_tools: tuple[str, ...], project: str) -> Raw:
    parts = [*map(instructions, ["actor", *actor_tools]), project]
    return text_block("\n\n".join(filter(None, parts)), cached=True)


async def _project(worker: WorkerContext, run_id: str, actor: Lease | Blueprint) -> str:
    settings = actor.settings
    if not settings.project_instructions or not _has_files(actor.capabilities):
        return ""
    files = await worker.project_files(run_id, settings.workspace)
    if files.instructions or files.skills:
        files = files.within(await _workspace(worker, run_id, actor))
    return project_prompt(files, settings.model.window)


def _behavior(behavior: Behavior, schema: dict[str, Any] | None) -> str:
    parts = [behavior.prompt] if behavior.prompt.strip() else []
    if behavior.context != "":
        parts.append(frames.frame("context", {}, as_text(behavior.context)))
    if schema is not None:
        parts.append(f"Your answer must be only JSON that fits this schema:\n{json.dumps(schema)}")
    return "\n\n".join(parts)


def _identity(lease: Lease) -> list[str]:
    actor, granted, builtin = lease.actor, lease.capabilities, builtin_tools()
    unusable = [] if granted.network else [n for n in builtin if builtin[n].needs_network]
    began = datetime.fromtimestamp(actor.run_began_ms / 1000, UTC)
    lines = [f"actor_id: {actor.id}"]
    if actor.parent:
        lines.append(f"parent_id: {actor.parent}")
    lines += [
        f"customer_id: {actor.customer}",
        f"Date: {began:%Y-%m-%d} (UTC), when the run began.",
        f"Granted tools: {', '.join(t for t in granted.tools if t not in unusable) or 'none'}.",
    ]
    if "create" in granted.tools:
        lines.append(f"create_limit: {granted.create_limit}, depth_limit: {granted.depth_limit}")
    return lines


async def _surroundings(agent: Agent) -> list[str]:
    """The lines that say what the actor's tools can reach. Siblings mostly have the same."""
    lease, known = agent.lease, agent.worker.surroundings
    granted = lease.capabilities
    reach = (lease.settings.workspace, granted.tools, granted.files, granted.network)
    key = f"{lease.actor.run} {msgspec.json.encode(reach).decode()}"
    lines = known.take(key) or await _describe_surroundings(agent)
    known.keep(key, lines)
    return lines


async def _describe_surroundings(agent: Agent) -> list[str]:
    lease, granted = agent.lease, agent.lease.capabilities
    if not builtin_tools().keys() & granted.tools:
        return []
    network = f"Network: {describe_network(granted.network)}."
    if not _has_files(granted):
        return ["Files: none.", network]
    workspace = await _workspace(agent.worker, lease.actor.run, lease)
    grants = ", ".join(f"{_quoted(grant.path)} {grant.mode}" for grant in granted.files)
    return [
        f"Workspace: {_quoted(well_formed(workspace.folder))}",
        f"Files, by path in the workspace: {grants}.",
        network,
        *_protected_paths(workspace),
    ]


def _has_files(granted: Capabilities) -> bool:
    """Whether it has any, and a tool that reaches them."""
    builtin = builtin_tools()
    tools = (builtin[name] for name in granted.tools if name in builtin)
    return bool(granted.files) and any(not tool.needs_network for tool in tools)


async def _workspace(worker: WorkerContext, run_id: str, actor: Lease | Blueprint) -> Workspace:
    """With the protections that the run began with, so that its prompts stay the same."""
    folder = str(Path(worker.toolbox.host.root, actor.settings.workspace))
    return Workspace(folder, actor.capabilities.files, await worker.protections(run_id))


def _protected_paths(workspace: Workspace) -> Iterator[str]:
    """The lines that list what is hidden from the actor, or read-only, among its files."""
    limited = workspace.limited_paths()
    for label, access in (("Hidden from you", Access.NONE), ("Read-only", Access.READ)):
        paths = sorted((p for p in limited if limited[p] == access), key=lambda p: p.count("/"))
        listed = [_quoted(path) for path in paths[:_MOST_LISTED]]
        if len(paths) > _MOST_LISTED:
            listed.append(f"and {len(paths) - _MOST_LISTED} more")
        if listed:
            yield f"{label}: {', '.join(listed)}."


def _quoted(path: str) -> str:
    return json.dumps(path, ensure_ascii=False)
