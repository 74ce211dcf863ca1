"""Resolving what an actor of a file may do: never more than it asks for, or its workflow has."""

import os
from pathlib import Path

from msgspec.structs import replace

from agentd.actors.blueprint import Kind, Settings
from agentd.actors.capabilities import (
    ALL_MCP_TOOLS,
    Capabilities,
    RequestedCapabilities,
    covers,
    narrow,
)
from agentd.actors.grants import Grant, Grants, read_only, rebase, relative
from agentd.definitions.parsing.problems import Place
from agentd.definitions.parsing.tool_lists import read_tools
from agentd.definitions.resolve.layers import Layers
from agentd.links import follow_links


def resolve_tools(
    layers: Layers, kind: Kind, settings: Settings
) -> tuple[tuple[str, ...], tuple[str, ...], Settings]:
    """The grant, the first whitelist, and the settings with what needs approval."""
    above = (
        layers.parent.capabilities.tools
        if layers.parent
        else (*Capabilities().tools, ALL_MCP_TOOLS)
    )
    grant, approve = _asked(layers, *layers.granted("tools"), settings, kind)
    whitelist = None
    if kind == "agent":
        whitelist, by_pattern = _asked(layers, *layers.first("tools"), settings, kind)
        approve += by_pattern
        source = next((layer for layer in layers.all if layer.keys.tools is not None), None)
        if grant is None and source and source.keys.capabilities.tools is None:
            grant = whitelist
    elif kind == "shell":
        grant, _ = _asked(layers, ["bash"], layers.own[0].place.at("shell"), settings, kind)
    if grant is None:
        grant = _default_tools(layers, above, settings, kind)
    for name in (n for n in whitelist or () if not covers(grant, n)):
        layers.first("tools")[1].report(f'the tool "{name}" is not in capabilities.tools.')
    denied: list[str] = []
    for layer in layers.all:
        names = read_tools(layer.keys.approve, layer.place.at("approve")).names
        layers.loading.to_approve |= dict.fromkeys(names, layer.place.at("approve"))
        approve += names
        if kind == "agent":
            listed = read_tools(layer.keys.disallowed_tools, layer.place.at("disallowedTools"))
            denied += listed.names + listed.counterparts
    withheld = tuple(name for name in denied if name.startswith("mcp__"))
    inherited = layers.parent.settings.approve if layers.parent else ()
    settings = replace(
        settings, approve=tuple(dict.fromkeys([*inherited, *approve])), withheld=withheld
    )
    allowed = [n for n in grant if not covers(denied, n)]
    shown = allowed if whitelist is None else [n for n in whitelist if not covers(denied, n)]
    return tuple(allowed), tuple(shown) if kind == "agent" else (), settings


def _sandbox_problem(layers: Layers, settings: Settings, kind: Kind) -> str | None:
    host = layers.loading.host
    here = host and kind != "workflow" and (host.embedded or settings.toolchain == "base")
    return host.sandbox_problem if host and here else None


def _default_tools(
    layers: Layers, above: tuple[str, ...], settings: Settings, kind: Kind
) -> list[str]:
    if "bash" in above and (problem := _sandbox_problem(layers, settings, kind)):
        layers.loading.notice(f"bash is left out: {problem}")
        above = tuple(name for name in above if name != "bash")
    has_servers = kind == "workflow" or settings.mcp_servers
    return [name for name in above if has_servers or not name.startswith("mcp__")]


def _asked(
    layers: Layers, written: list[str] | None, place: Place, settings: Settings, kind: Kind
) -> tuple[list[str] | None, list[str]]:
    if written is None:
        return None, []
    tools = read_tools(written, place)
    servers = [f"mcp__{name}__*" for name in settings.mcp_servers]
    unserved = [
        name
        for name in tools.names
        if name.startswith("mcp__")
        and kind != "workflow"
        and name != ALL_MCP_TOOLS
        and not covers(servers, name)
    ]
    if lacking := tools.lacking + unserved:
        layers.loading.notice(
            f"{place.file}: left out, since there is no such tool here: {', '.join(lacking)}"
        )
    if "bash" in tools.names and (problem := _sandbox_problem(layers, settings, kind)):
        place.report(f"bash cannot run: {problem}")
    return [name for name in tools.names if name not in unserved], tools.by_pattern


def _files(layers: Layers, workspace: str) -> Grants | None:
    listed, place = layers.granted("files")
    if listed is None:
        return None
    files = tuple(Grant(grant.path, grant.mode) for grant in listed)
    if not (folder := layers.loading.folder(workspace)):
        return files
    for grant in files:
        if grant.mode == "read-only" and not os.path.lexists(folder / grant.path):
            layers.loading.notice(
                f'{place.file}: the read-only path "{grant.path}" does not exist.'
            )
    try:
        return follow_links(str(folder), files)
    except ValueError as error:
        place.report(f"files: cannot grant {error}.")
        return ()


def resolve_capabilities(
    layers: Layers, tools: tuple[str, ...], settings: Settings
) -> Capabilities:
    numbers = ("cost_limit", "network", "create_limit", "depth_limit")
    asked = {key: layers.granted(key)[0] for key in numbers}
    requested = RequestedCapabilities(
        tools=tools, files=_files(layers, settings.workspace), **asked
    )
    if requested.network:
        layers.loading.notice(f"{layers.granted('network')[1].file} gives bash the network.")
    granted = (
        _under_parent(layers, requested, settings)
        if layers.parent
        else _as_root(layers, requested, settings)
    )
    if any(layer.keys.permission_mode == "plan" for layer in layers.all):
        return replace(granted, files=read_only(granted.files))
    return granted


def _as_root(layers: Layers, requested: RequestedCapabilities, settings: Settings) -> Capabilities:
    given = {
        k: v
        for k in RequestedCapabilities.__struct_fields__
        if (v := getattr(requested, k)) is not None
    }
    host = layers.loading.host
    if (
        requested.files is None
        and host
        and Path(host.home).is_relative_to(Path(host.root, settings.workspace))
    ):
        layers.loading.notice(
            "The workspace holds your whole home folder, so no files are granted."
            " Run from a project's folder, or list capabilities.files."
        )
        given["files"] = ()
    return Capabilities(**given)


def _under_parent(
    layers: Layers, requested: RequestedCapabilities, settings: Settings
) -> Capabilities:
    assert layers.parent
    below = relative(settings.workspace, layers.parent.settings.workspace)
    above = layers.parent.capabilities
    above = replace(above, files=rebase(above.files, below))
    try:
        return narrow(above, requested, levels_down=0)
    except ValueError as excess:
        layers.own[0].place.report(f"this step asks for more than its workflow has: {excess}.")
        return above
