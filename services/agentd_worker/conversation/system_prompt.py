"""The system prompt and the tool definitions: all of a request that comes before its messages."""

import json
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from agentd.actors.blueprint import Behavior, Blueprint, Settings
from agentd.actors.grants import Access
from agentd.actors.network import describe_network
from agentd.actors.tool_names import ACTOR_TOOLS
from agentd.store.lease import Lease
from agentd.text import as_text, digest
from agentd.tools.builtin import builtin_tools
from agentd.tools.workspace import Workspace
from agentd_worker.agent import Agent
from agentd_worker.conversation import frames
from agentd_worker.model.request import ModelRequest, text_block
from agentd_worker.tools.invocation import AgentTool
from agentd_worker.tools.offered import own_tools

_CACHEABLE_BYTES = 2048  # no model caches a prefix under 512 tokens
_FRAME_BYTES = 128  # that a frame, or a line of identity, adds to its content
_PROTECTED_BYTES = 400  # that the list of protected paths seldom exceeds
_MOST_LISTED = 12
_DIFFERS_IN_EVERY_RUN = re.compile(r"^(actor|parent|customer)_id: .*\n", re.MULTILINE)


class Preamble(NamedTuple):
    request: ModelRequest  # with no messages yet
    fingerprint: str  # thinking can be sent again only while this stays the same
    shared_prefix: str | None  # names the part that siblings have in common, if it can be cached


@cache
def instructions(name: str) -> str:
    file = files("agentd_worker.conversation") / "prompts" / f"{name}.md"
    return file.read_text("utf-8").strip()


async def preamble(agent: Agent, tools: Iterable[AgentTool]) -> Preamble:
    shared = _shared_part(agent.lease.settings, agent.conversation.behavior, tools)
    if agent.identity is None:
        agent.identity = _identity(agent.lease) + await _protected_paths(agent)
    request = msgspec.structs.replace(shared, system=(*shared.system, text_block(agent.identity)))
    name = _digest_of(shared.encode())
    return Preamble(request, digest(f"{name}{agent.identity}".encode()), _prefix(shared, name))


def prompt_digest(agent: Agent, tools: Iterable[AgentTool]) -> str:
    """Of the model and the preamble, for `--reuse`. No id and no date may change it.

    The behavior may hold ids, so reuse compares that apart.
    """
    shared = _shared_part(agent.lease.settings, Behavior(), tools)
    own = _DIFFERS_IN_EVERY_RUN.sub("", agent.identity or "")
    return digest(msgspec.json.encode([_digest_of(shared.encode()), own, agent.setup.script]))


def first_request(child: Blueprint) -> tuple[int, str | None]:
    """About the most bytes that a new agent's first request can have, and its shared prefix."""
    tools = own_tools(child.capabilities, child.behavior.tools)
    shared = _shared_part(child.settings, child.behavior, tools)
    own = len(msgspec.json.encode([child.task, child.context, child.capabilities]))
    own += _FRAME_BYTES * (4 + len(child.context))
    if builtin_tools().keys() & child.capabilities.tools:
        own += _PROTECTED_BYTES
    return shared.size() + own, _prefix(shared, _digest_of(shared.encode()))


def _shared_part(
    settings: Settings, behavior: Behavior, tools: Iterable[AgentTool]
) -> ModelRequest:
    """Each cache breakpoint stands before something that fewer actors have in common."""
    definitions = {tool.name: tool.definition for tool in tools}
    system = [_how_to_work(tuple(name for name in ("wait", *ACTOR_TOOLS) if name in definitions))]
    if text := _behavior(behavior, settings.output_schema):
        system.append(text_block(text, cached=True))
    return ModelRequest.of(settings, [], tools=tuple(definitions.values()), system=tuple(system))


def _prefix(shared: ModelRequest, name: str) -> str | None:
    return name if shared.size() > _CACHEABLE_BYTES else None


_digest_of = lru_cache(maxsize=64)(digest)


@cache
def _how_to_work(actor_tools: tuple[str, ...]) -> Raw:
    return text_block("\n\n".join(map(instructions, ["actor", *actor_tools])), cached=True)


def _behavior(behavior: Behavior, schema: dict[str, Any] | None) -> str:
    parts = [behavior.prompt] if behavior.prompt.strip() else []
    if behavior.context != "":
        parts.append(frames.frame("context", {}, as_text(behavior.context)))
    if schema is not None:
        parts.append(f"Your answer must be only JSON that fits this schema:\n{json.dumps(schema)}")
    return "\n\n".join(parts)


def _identity(lease: Lease) -> str:
    actor, granted = lease.actor, lease.capabilities
    grants = ", ".join(f"{_quoted(grant.path)} {grant.mode}" for grant in granted.files)
    lines = [f"actor_id: {actor.id}"]
    if actor.parent:
        lines.append(f"parent_id: {actor.parent}")
    lines += [
        f"customer_id: {actor.customer}",
        f"Granted tools: {', '.join(granted.tools) or 'none'}.",
        f"Files, by path in the workspace: {grants or 'none'}.",
        f"Network: {describe_network(granted.network)}.",
    ]
    if "create" in granted.tools:
        lines.append(f"create_limit: {granted.create_limit}, depth_limit: {granted.depth_limit}")
    return "\n".join(lines)


async def _protected_paths(agent: Agent) -> str:
    """The lines that list what is hidden from the actor, or read-only, among its files."""
    lease, granted = agent.lease, agent.lease.capabilities
    if not granted.files or not builtin_tools().keys() & granted.tools:
        return ""
    folder = str(Path(agent.worker.toolbox.host.root, lease.settings.workspace))
    protections = await agent.worker.protections(lease.actor.run)
    limited = Workspace(folder, granted.files, protections).limited_paths()
    lines = ""
    for label, access in (("Hidden from you", Access.NONE), ("Read-only", Access.READ)):
        paths = sorted((p for p in limited if limited[p] == access), key=lambda p: p.count("/"))
        listed = [_quoted(path) for path in paths[:_MOST_LISTED]]
        if len(paths) > _MOST_LISTED:
            listed.append(f"and {len(paths) - _MOST_LISTED} more")
        if listed:
            lines += f"\n{label}: {', '.join(listed)}."
    return lines


def _quoted(path: str) -> str:
    return json.dumps(path, ensure_ascii=False)
