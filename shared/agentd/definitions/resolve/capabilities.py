"""Resolving what an actor of a file may do: never more than it asks for, or its workflow has."""

import os
from pathlib import Path

from msgspec.structs import replace

from agentd.actors.blueprint import Settings
from agentd.actors.capabilities import Capabilities, RequestedCapabilities, narrow
from agentd.actors.grants import Grant, Grants, read_only, rebase, relative
from agentd.actors.network import describe_network
from agentd.definitions.resolve.layers import Layers
from agentd.links import follow_links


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
        hosts = "" if requested.network is True else f": {describe_network(requested.network)}"
        layers.loading.notice(f"{layers.granted('network')[1].file} gives the network{hosts}.")
    granted = (
        _under_parent(layers, requested, settings)
        if layers.parent
        else _as_root(layers, requested, settings)
    )
    lists_tools = layers.first("tools", layers.own)[0] or layers.granted("tools")[0]
    if lists_tools and "fetch" in tools and not granted.network:
        layers.loading.notice(
            f"{layers.own[0].place.file}: fetch is left out, since there is no network."
            " Pass --allow-host HOST, or give capabilities.network."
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
