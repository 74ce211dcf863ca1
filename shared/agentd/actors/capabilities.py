"""What an actor may do. Capabilities are fixed at its creation and only ever narrow."""

from msgspec import Struct

from agentd.actors.grants import WHOLE_WORKSPACE, Grants, narrow_files
from agentd.actors.network import Network, network_excess
from agentd.actors.tool_names import covers


class Capabilities(Struct, frozen=True):
    """The defaults are the root's. A child's `cost_limit` is None if it has none of its own."""

    tools: tuple[str, ...]
    cost_limit: float | None = 5.0
    files: Grants = WHOLE_WORKSPACE
    network: Network = False
    create_limit: int = 20
    depth_limit: int = 3


class RequestedCapabilities(Struct, frozen=True):
    """The capabilities asked for a child. None means the parent's value."""

    tools: tuple[str, ...] | None = None
    cost_limit: float | None = None
    files: Grants | None = None
    network: Network | None = None
    create_limit: int | None = None
    depth_limit: int | None = None


def narrow(
    parent: Capabilities, requested: RequestedCapabilities, *, levels_down: int = 1
) -> Capabilities:
    """The child's capabilities, or a ValueError that names the excess.

    `cost_limit` is not compared here: the ledger knows the limits above, which `resume` can raise.
    """
    deepest = parent.depth_limit - levels_down
    excess = [f'the tool "{t}"' for t in requested.tools or () if not covers(parent.tools, t)]
    has_commands = "bash" in parent.tools
    excess += network_excess(parent.network, requested.network or False, has_commands=has_commands)
    if (requested.create_limit or 0) > parent.create_limit:
        excess.append(f"create_limit {requested.create_limit} (at most {parent.create_limit})")
    if (requested.depth_limit or 0) > deepest:
        excess.append(f"depth_limit {requested.depth_limit} (at most {deepest})")
    try:
        files = (
            parent.files if requested.files is None else narrow_files(parent.files, requested.files)
        )
    except ValueError as error:
        excess.append(str(error))
    if excess:
        raise ValueError(", ".join(excess))
    return Capabilities(
        tools=parent.tools if requested.tools is None else requested.tools,
        cost_limit=requested.cost_limit,
        files=files,
        network=parent.network if requested.network is None else requested.network,
        create_limit=parent.create_limit
        if requested.create_limit is None
        else requested.create_limit,
        depth_limit=deepest if requested.depth_limit is None else requested.depth_limit,
    )
