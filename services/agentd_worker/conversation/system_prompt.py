"""The system prompt and the tool definitions: all of a request that comes before its messages."""

import json
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from agentd.actors.blueprint import Behavior, Blueprint, Settings
from agentd.actors.capabilities import ACTOR_TOOLS, TOOLS, WORLD_TOOLS, Capabilities
from agentd.actors.grants import Access
from agentd.store.lease import Lease
from agentd.text import as_text, digest
from agentd.tools.calls import WORLD_ARGUMENTS
from agentd.tools.workspace import Workspace
from agentd_worker.agent import Agent
from agentd_worker.conversation import frames
from agentd_worker.conversation.state import BREAKPOINT
from agentd_worker.tools.actor import ACTOR_ARGUMENTS

_CACHEABLE_BYTES = 2048  # no model caches a prefix under 512 tokens
_FRAME_BYTES = 128  # that a frame, or a line of identity, adds to its content
_PROTECTED_BYTES = 400  # that the list of protected paths seldom exceeds
_MOST_LISTED = 12
_NOISE = ("title", "default", "additionalProperties", "minimum", "maximum", "exclusiveMinimum")


class Preamble(NamedTuple):
    json: bytes  # a request, up to the opening of its list of messages
    fingerprint: str
    shared: str | None  # names the part that siblings have in common, if it can be cached


@cache
def instructions(name: str) -> str:
    return (
        (files("agentd_worker.conversation") / "prompts" / f"{name}.md").read_text("utf-8").strip()
    )


def offered_tools(agent: Agent) -> tuple[str, ...]:
    """The built-in tools that the model is shown, which are the only ones it can call."""
    tools = _usable(agent.lease.capabilities, agent.conversation.behavior.tools)
    if agent.runs_tools_here and agent.worker.toolbox.host.sandbox_problem:
        tools = tuple(name for name in tools if name != "bash")
    return (*tools, "read_more") if agent.conversation.shortened else tools


@lru_cache(maxsize=256)
def _usable(granted: Capabilities, whitelist: tuple[str, ...]) -> tuple[str, ...]:
    tools = [name for name in TOOLS if name in whitelist and name in granted.tools]
    waits = any(name in tools for name in ACTOR_TOOLS)
    if "create" in tools and not (granted.depth_limit and granted.create_limit):
        tools.remove("create")
    return (*tools, *["wait"] * waits, *["cancel"] * ("create" in tools))


def request_opening(settings: Settings) -> bytes:
    effort = {"output_config": {"effort": settings.effort}} if settings.effort else {}
    return msgspec.json.encode({"model": settings.model.id, **effort})[:-1]


def preamble(agent: Agent, tools: tuple[str, ...], mcp_tools: list[dict[str, Any]]) -> Preamble:
    shared = _shared(agent.lease.settings, agent.conversation.behavior, tools, mcp_tools)
    own = b',%s],"messages":[' % _block(_identity(agent.lease) + (agent.protected or ""))
    return Preamble(shared + own, digest(_name_of(shared).encode() + own), _cacheable(shared))


def first_request(child: Blueprint) -> tuple[int, str | None]:
    """About the most bytes that a new agent's first request can have, and its shared prefix."""
    tools = _usable(child.capabilities, child.behavior.tools)
    shared = _shared(child.settings, child.behavior, tools, [])
    own = len(msgspec.json.encode([child.task, child.context, child.capabilities]))
    own += _PROTECTED_BYTES if set(tools) & set(WORLD_TOOLS) else 0
    return len(shared) + own + _FRAME_BYTES * (4 + len(child.context)), _cacheable(shared)


def _shared(
    settings: Settings, behavior: Behavior, tools: tuple[str, ...], mcp_tools: list[dict[str, Any]]
) -> bytes:
    """Each cache breakpoint stands before something that fewer actors have in common."""
    definitions = [*map(_definition, tools), *map(msgspec.json.encode, mcp_tools)]
    blocks = [_how_to_work(tools)]
    if text := _behavior(behavior, settings.output_schema):
        blocks.append(_block(text)[:-1] + BREAKPOINT)
    listed = b',"tools":[%s]' % b",".join(definitions) if definitions else b""
    return b'%s%s,"system":[%s' % (request_opening(settings), listed, b",".join(blocks))


def _cacheable(shared: bytes) -> str | None:
    return _name_of(shared) if len(shared) > _CACHEABLE_BYTES else None


@lru_cache(maxsize=64)
def _name_of(shared: bytes) -> str:
    return digest(shared)


def _block(text: str) -> bytes:
    return msgspec.json.encode({"type": "text", "text": text})


@cache
def _how_to_work(tools: tuple[str, ...]) -> bytes:
    parts = ["actor", *(name for name in ("wait", *ACTOR_TOOLS) if name in tools)]
    return _block("\n\n".join(map(instructions, parts)))[:-1] + BREAKPOINT


def _behavior(behavior: Behavior, schema: dict[str, Any] | None) -> str:
    parts = [behavior.prompt] if behavior.prompt.strip() else []
    if behavior.context != "":
        parts.append(frames.frame("context", {}, as_text(behavior.context)))
    if schema is not None:
        parts.append(f"Your answer must be only JSON that fits this schema:\n{json.dumps(schema)}")
    return "\n\n".join(parts)


def _identity(lease: Lease) -> str:
    actor, granted = lease.actor, lease.capabilities
    grants = ", ".join(f"{json.dumps(g.path, ensure_ascii=False)} {g.mode}" for g in granted.files)
    lines = [
        f"actor_id: {actor.id}",
        *([f"parent_id: {actor.parent}"] if actor.parent else []),
        f"customer_id: {actor.customer}",
        f"Granted tools: {', '.join(granted.tools) or 'none'}.",
        f"Files, by path in the workspace: {grants or 'none'}.",
        f"Network: {'yes' if granted.network else 'no'}.",
    ]
    if "create" in granted.tools:
        lines.append(f"create_limit: {granted.create_limit}, depth_limit: {granted.depth_limit}")
    return "\n".join(lines)


async def describe_protections(agent: Agent) -> str:
    """The lines that list what is hidden from the actor, or read-only, among its files."""
    lease = agent.lease
    if not set(lease.capabilities.tools) & set(WORLD_TOOLS) or not lease.capabilities.files:
        return ""
    folder = str(Path(agent.worker.toolbox.host.root, lease.settings.workspace))
    protections = await agent.worker.protections(lease.actor.run)
    workspace = Workspace(folder, lease.capabilities.files, protections)
    limited = workspace.limited_paths()
    lines = ""
    for label, access in (("Hidden from you", Access.NONE), ("Read-only", Access.READ)):
        paths = sorted((p for p in limited if limited[p] == access), key=lambda p: p.count("/"))
        listed = [json.dumps(path, ensure_ascii=False) for path in paths[:_MOST_LISTED]]
        if len(paths) > _MOST_LISTED:
            listed.append(f"and {len(paths) - _MOST_LISTED} more")
        if listed:
            lines += f"\n{label}: {', '.join(listed)}."
    return lines


@cache
def _definition(name: str) -> bytes:
    schema = msgspec.json.schema((ACTOR_ARGUMENTS | WORLD_ARGUMENTS)[name])
    lean = _lean(schema, schema["$defs"])
    description = lean.pop("description")
    return msgspec.json.encode({"name": name, "description": description, "input_schema": lean})


def _lean(schema: dict[str, Any], known: dict[str, Any]) -> dict[str, Any]:
    """The schema in as few tokens as say the same to a model: it goes with every call."""
    if "$ref" in schema:
        return _lean(known[schema["$ref"].rpartition("/")[2]], known)
    if "anyOf" in schema:
        return _lean(next(s for s in schema["anyOf"] if s.get("type") != "null"), known)
    lean = {key: value for key, value in schema.items() if key not in _NOISE and value != []}
    if schema.get("default") and "description" in lean:
        lean["default"] = schema["default"]
    if "description" in lean:
        lean["description"] = " ".join(lean["description"].split())
    if "items" in lean:
        lean["items"] = _lean(lean["items"], known)
    if "properties" in lean:
        lean["properties"] = {k: _lean(v, known) for k, v in lean["properties"].items()}
    return lean
