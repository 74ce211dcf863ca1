"""Resolving which tools an actor of a file is granted, is shown, and needs approval for."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from agentd.actors.blueprint import Kind, Settings
from agentd.actors.tool_names import ALL_MCP_TOOLS, covers, is_mcp, mcp_server_of
from agentd.definitions.parsing.problems import Place
from agentd.definitions.parsing.tool_lists import ToolList, own_tool_names, read_tools
from agentd.definitions.resolve.functions import with_default_functions
from agentd.definitions.resolve.layers import Layer, Layers
from agentd.placeholders import FOLDER
from agentd.tools.builtin import builtin_tools

_READERS = ("read", "glob", "grep")


class ResolvedTools(NamedTuple):
    granted: tuple[str, ...]
    whitelist: tuple[str, ...]
    approve: tuple[str, ...]
    withheld: tuple[str, ...]  # these two as in Settings
    allowed_commands: tuple[tuple[str, ...], ...]


def resolve_tools(layers: Layers, kind: Kind, settings: Settings) -> ResolvedTools:
    grant = _read(layers, *layers.granted("tools"), settings, kind)
    source = next((layer for layer in layers.all if _listed(layer)[0] is not None), None)
    written, place = _listed(source or layers.own[0])
    whitelist = _read(layers, written, place, settings, kind) if kind == "agent" else None
    lists = [listed for listed in (grant, whitelist) if listed]
    if kind == "shell":
        grant = _read(layers, ["bash"], layers.own[0].place.at("shell"), settings, kind)
    elif grant is None and source and source.keys.capabilities.tools is None:
        grant = whitelist
    if whitelist and source and source.keys.allowed_tools is not None:
        whitelist.names += _readers(layers, None if grant is whitelist else grant, whitelist)
    granted = grant.names if grant else _default_grant(layers, settings, kind)
    shown = whitelist.names if whitelist else granted
    for name in (name for name in shown if not covers(granted, name)):
        place.report(f'the tool "{name}" is not in capabilities.tools.')
    denied = _denied(layers) if kind == "agent" else []
    inherited = layers.parent.settings.approve if layers.parent else ()
    by_pattern = [name for listed in lists for name in listed.by_pattern]
    to_approve = _to_approve(layers)
    return ResolvedTools(
        granted=tuple(name for name in granted if not covers(denied, name)),
        whitelist=tuple(name for name in shown if kind == "agent" and not covers(denied, name)),
        approve=tuple(dict.fromkeys([*inherited, *by_pattern, *to_approve])),
        withheld=tuple(filter(is_mcp, denied)),
        allowed_commands=() if "bash" in to_approve else _allowed_commands(layers, lists),
    )


def _listed(layer: Layer) -> tuple[list[str] | None, Place]:
    """The whitelist. It is also the grant, unless its layer gives `capabilities.tools` too."""
    if layer.keys.allowed_tools is not None:
        return layer.keys.allowed_tools, layer.place.at("allowed-tools")
    return layer.keys.tools, layer.place.at("tools")


def _readers(layers: Layers, grant: ToolList | None, whitelist: ToolList) -> list[str]:
    """Claude Code never asks before these, so `allowed-tools` seldom lists them."""
    above = layers.parent.capabilities.tools if layers.parent else _READERS
    available = grant.names if grant else above
    return [name for name in _READERS if name in available and name not in whitelist.names]


def _allowed_commands(layers: Layers, lists: list[ToolList]) -> tuple[tuple[str, ...], ...]:
    """A step's patterns narrow those of its workflow, and never lift its `approve`."""
    above = layers.parent.settings if layers.parent else None
    if above and "bash" in above.approve and not above.allowed_commands:
        return ()
    own = [tuple(listed.commands) for listed in lists if "bash" in listed.by_pattern]
    return (*(above.allowed_commands if above else ()), *own)


def _to_approve(layers: Layers) -> list[str]:
    names = []
    for layer in layers.all:
        place = layer.place.at("approve")
        listed = read_tools(layer.keys.approve, place, layers.loading.functions).names
        layers.loading.to_approve |= dict.fromkeys(listed, place)
        names += listed
    return names


def _denied(layers: Layers) -> list[str]:
    names = []
    for layer in layers.all:
        place = layer.place.at("disallowedTools")
        listed = read_tools(layer.keys.disallowed_tools, place, layers.loading.functions)
        names += listed.names + listed.counterparts
    return names


def _default_grant(layers: Layers, settings: Settings, kind: Kind) -> list[str]:
    """All that the parent has, or that there is, and that can work here."""
    above = (
        layers.parent.capabilities.tools if layers.parent else (*own_tool_names(), ALL_MCP_TOOLS)
    )
    names = with_default_functions(layers, above, kind)
    unusable = _unusable(layers, names, settings, kind)
    for name, problem in unusable.items():
        layers.loading.notice(f"{name} is left out: {problem}")
    has_servers = kind == "workflow" or settings.mcp_servers
    return [name for name in names if name not in unusable and (has_servers or not is_mcp(name))]


def _unusable(
    layers: Layers, names: Sequence[str], settings: Settings, kind: Kind
) -> dict[str, str]:
    """Those of the tools that need a sandbox where there is none, each with the reason."""
    host = layers.loading.host
    if not host or not host.sandbox_problem or kind == "workflow":
        return {}
    if not host.embedded and settings.toolchain != "base":
        return {}
    sandboxed = (tool.name for tool in builtin_tools().values() if tool.needs_sandbox)
    return {name: host.sandbox_problem for name in sandboxed if name in names}


def _read(
    layers: Layers, written: list[str] | None, place: Place, settings: Settings, kind: Kind
) -> ToolList | None:
    """The list as a file writes it, less the tools that there are not here."""
    if written is None:
        return None
    tools = read_tools(written, place, layers.loading.functions)
    unserved = []
    if kind != "workflow":  # its steps may define the servers
        unserved = [n for n in tools.names if mcp_server_of(n) not in (None, *settings.mcp_servers)]
    if lacking := tools.lacking + unserved:
        layers.loading.notice(
            f"{place.file}: left out, since there is no such tool here: {', '.join(lacking)}"
        )
    for name, problem in _unusable(layers, tools.names, settings, kind).items():
        place.report(f"{name} cannot run: {problem}")
    commands = [
        p.replace(FOLDER, shlex.quote(layers.loading.folder_of(place.file))) for p in tools.commands
    ]
    return ToolList([n for n in tools.names if n not in unserved], tools.by_pattern, commands)
