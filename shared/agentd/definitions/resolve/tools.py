"""Resolving which tools an actor of a file is granted, is shown, and needs approval for."""

from collections.abc import Sequence
from typing import NamedTuple

from agentd.actors.blueprint import Kind, Settings
from agentd.actors.tool_names import ALL_MCP_TOOLS, covers, is_mcp, mcp_server_of
from agentd.definitions.parsing.problems import Place
from agentd.definitions.parsing.tool_lists import ToolList, own_tool_names, read_tools
from agentd.definitions.resolve.layers import Layers
from agentd.tools.builtin import builtin_tools


class ResolvedTools(NamedTuple):
    granted: tuple[str, ...]
    whitelist: tuple[str, ...]
    approve: tuple[str, ...]
    withheld: tuple[str, ...]  # as in Settings


def resolve_tools(layers: Layers, kind: Kind, settings: Settings) -> ResolvedTools:
    grant = _read(layers, *layers.granted("tools"), settings, kind)
    whitelist = _read(layers, *layers.first("tools"), settings, kind) if kind == "agent" else None
    by_pattern = [name for listed in (grant, whitelist) if listed for name in listed.by_pattern]
    if kind == "shell":
        grant = _read(layers, ["bash"], layers.own[0].place.at("shell"), settings, kind)
    elif grant is None and _whitelist_is_the_grant(layers):
        grant = whitelist
    granted = grant.names if grant else _default_grant(layers, settings, kind)
    shown = whitelist.names if whitelist else granted
    for name in (name for name in shown if not covers(granted, name)):
        layers.first("tools")[1].report(f'the tool "{name}" is not in capabilities.tools.')
    denied = _denied(layers) if kind == "agent" else []
    inherited = layers.parent.settings.approve if layers.parent else ()
    return ResolvedTools(
        granted=tuple(name for name in granted if not covers(denied, name)),
        whitelist=tuple(name for name in shown if kind == "agent" and not covers(denied, name)),
        approve=tuple(dict.fromkeys([*inherited, *by_pattern, *_to_approve(layers)])),
        withheld=tuple(filter(is_mcp, denied)),
    )


def _whitelist_is_the_grant(layers: Layers) -> bool:
    """It is, unless the file that gives `tools` gives `capabilities.tools` too."""
    source = next((layer for layer in layers.all if layer.keys.tools is not None), None)
    return source is not None and source.keys.capabilities.tools is None


def _to_approve(layers: Layers) -> list[str]:
    names = []
    for layer in layers.all:
        place = layer.place.at("approve")
        listed = read_tools(layer.keys.approve, place).names
        layers.loading.to_approve |= dict.fromkeys(listed, place)
        names += listed
    return names


def _denied(layers: Layers) -> list[str]:
    names = []
    for layer in layers.all:
        listed = read_tools(layer.keys.disallowed_tools, layer.place.at("disallowedTools"))
        names += listed.names + listed.counterparts
    return names


def _default_grant(layers: Layers, settings: Settings, kind: Kind) -> list[str]:
    """All that the parent has, or that there is, and that can work here."""
    names = (
        layers.parent.capabilities.tools if layers.parent else (*own_tool_names(), ALL_MCP_TOOLS)
    )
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
    tools = read_tools(written, place)
    unserved = []
    if kind != "workflow":  # its steps may define the servers
        unserved = [n for n in tools.names if mcp_server_of(n) not in (None, *settings.mcp_servers)]
    if lacking := tools.lacking + unserved:
        layers.loading.notice(
            f"{place.file}: left out, since there is no such tool here: {', '.join(lacking)}"
        )
    for name, problem in _unusable(layers, tools.names, settings, kind).items():
        place.report(f"{name} cannot run: {problem}")
    return ToolList([name for name in tools.names if name not in unserved], tools.by_pattern)
