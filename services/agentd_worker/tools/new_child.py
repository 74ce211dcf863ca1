"""From the arguments of `create` to the child's blueprint, with no more than its parent has."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from agentd.actors.blueprint import Behavior, Blueprint, Isolation, Model
from agentd.actors.capabilities import RequestedCapabilities, narrow
from agentd.actors.grants import Grant, Grants, Mode, normal_path
from agentd.actors.limits import MAX_DOLLARS
from agentd.actors.network import Network, normal_hosts
from agentd.actors.tool_names import IMPLIED_TOOLS, tool_name
from agentd.errors import ToolError
from agentd.links import follow_links
from agentd.pricing import ALIASES, known_model, model_id
from agentd.tools.arguments import Arguments
from agentd.tools.call_context import folder_of
from agentd_worker.agent import Agent

Count = Annotated[int, Meta(ge=0)]


class _GrantArguments(Struct, frozen=True, forbid_unknown_fields=True):
    path: str
    mode: Mode


class _CapabilityArguments(Struct, frozen=True, forbid_unknown_fields=True):
    """No more than your own, which are also the default."""

    tools: list[str] | None = None
    cost_limit: Annotated[float, Meta(ge=0, le=MAX_DOLLARS, description="USD")] | None = None
    files: list[_GrantArguments] | None = None
    network: bool | list[str] | None = None
    create_limit: Count | None = None
    depth_limit: Count | None = None


class Create(Arguments, frozen=True):
    """Start a child actor on a task. Returns its id at once; its result comes as a message."""

    task: str
    capabilities: _CapabilityArguments = _CapabilityArguments()
    customer: Annotated[str, Meta(description="Who gets the result. Default: you")] = ""
    name: Annotated[str, Meta(description="A word or two")] = ""
    model: Annotated[str, Meta(description="opus, sonnet or haiku. Default: yours")] = ""
    isolation: Isolation | None = None


def child_blueprint(parent: Agent, create: Create) -> Blueprint:
    if not create.task.strip():
        raise ToolError("The task is empty. Say what the child should do, and what to return.")
    try:
        capabilities = narrow(parent.lease.capabilities, _requested(parent, create.capabilities))
    except ValueError as excess:
        raise ToolError(f"You cannot grant more than you have: {excess}.") from None
    model = _model(parent, create.model)
    chose_network = parent.lease.settings.chose_network or create.capabilities.network is not None
    return Blueprint(
        name=" ".join(create.name.split())[:60] or "actor",
        capabilities=capabilities,
        settings=replace(
            parent.lease.settings,
            model=model,
            chose_network=chose_network,
            timeout=None,
            output_schema=None,
            isolation=_isolation(parent, create),
        ),
        behavior=Behavior(tools=capabilities.tools),
        task=create.task,
    )


def grantable_names(written: list[str]) -> tuple[str, ...]:
    names = (tool_name(name) for name in written)
    return tuple(dict.fromkeys(name for name in names if name not in IMPLIED_TOOLS))


def _requested(parent: Agent, asked: _CapabilityArguments) -> RequestedCapabilities:
    return RequestedCapabilities(
        tools=None if asked.tools is None else grantable_names(asked.tools),
        cost_limit=asked.cost_limit,
        files=None if asked.files is None else _files(parent, asked.files),
        network=_hosts(asked.network) if isinstance(asked.network, list) else asked.network,
        create_limit=asked.create_limit,
        depth_limit=asked.depth_limit,
    )


def _hosts(asked: list[str]) -> Network:
    try:
        return normal_hosts(asked)
    except ValueError as error:
        raise ToolError(str(error)) from None


def _files(parent: Agent, asked: list[_GrantArguments]) -> Grants:
    try:
        files = tuple(Grant(normal_path(grant.path), grant.mode) for grant in asked)
    except ValueError as error:
        raise ToolError(str(error)) from None
    if not parent.runs_tools_here:
        return files
    folder = folder_of(parent.worker.toolbox.host, parent.lease.settings.workspace)
    return follow_links(folder, files)


def _isolation(parent: Agent, create: Create) -> Isolation | None:
    """A child that reports elsewhere may outlive its parent's copy, and so needs its own."""
    actor = parent.lease.actor
    if create.isolation or not actor.copy or create.customer in ("", actor.id):
        return create.isolation
    return "scratch" if parent.lease.settings.isolation == "scratch" else "worktree"


def _model(parent: Agent, name: str) -> Model:
    own = parent.lease.settings.model
    if name.lower() in ("", "inherit") or model_id(name) == own.id:
        return own
    if model := known_model(name):
        return model
    raise ToolError(f'The model "{name}" has no known price. Use one of: {", ".join(ALIASES)}.')
