"""The tools that make an agent an actor. Each effect is stored in one step with its result."""

import json
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from agentd.actors.blueprint import Behavior, Blueprint, Model
from agentd.actors.capabilities import (
    IMPLIED_TOOLS,
    RequestedCapabilities,
    covers,
    narrow,
    tool_name,
)
from agentd.actors.grants import Grant, Grants, Mode, normal_path
from agentd.actors.ids import new_id
from agentd.actors.limits import MAX_BYTES, MAX_DOLLARS, TOO_LARGE
from agentd.actors.records import Returned, ToolCall
from agentd.actors.records import Wait as Waiting
from agentd.errors import ToolError
from agentd.links import follow_links
from agentd.pricing import ALIASES, known_model, model_id
from agentd.quantities import MAX_SECONDS
from agentd.store import queries
from agentd.store.refusals import IdTaken
from agentd.tools.calls import Arguments
from agentd.tools.toolbox import parse_arguments
from agentd_worker.agent import Agent
from agentd_worker.conversation import frames

Count = Annotated[int, Meta(ge=0)]


class Send(Arguments, frozen=True):
    """Send a message to an actor of this run, or to `human`. Returns at once."""

    to: str
    payload: Any
    customer: Annotated[str, Meta(description="Who should get the reply. Default: you")] = ""


class _Grant(Struct, frozen=True, forbid_unknown_fields=True):
    path: str
    mode: Mode


class _Wish(Struct, frozen=True, forbid_unknown_fields=True):
    """No more than your own, which are also the default."""

    tools: list[str] | None = None
    cost_limit: Annotated[float, Meta(ge=0, le=MAX_DOLLARS, description="USD")] | None = None
    files: list[_Grant] | None = None
    network: bool | None = None
    create_limit: Count | None = None
    depth_limit: Count | None = None


class Create(Arguments, frozen=True):
    """Start a child actor on a task. Returns its id at once; its result comes as a message."""

    task: str
    capabilities: _Wish = _Wish()
    customer: Annotated[str, Meta(description="Who gets the result. Default: you")] = ""
    name: Annotated[str, Meta(description="A word or two")] = ""
    model: Annotated[str, Meta(description="opus, sonnet or haiku. Default: yours")] = ""


class Become(Arguments, frozen=True):
    """Replace your behavior from your next message on. `tools` and `context` default to current."""

    prompt: str
    tools: list[str] | None = None
    context: Any = None
    reason: str | None = None
    forget: Annotated[bool, Meta(description="Drop the conversation so far")] = False


class Wait(Arguments, frozen=True):
    """End your turn and sleep until a message comes, or all (or any) of your awaited results."""

    until: Literal["all", "any"] = "all"
    timeout: Annotated[float, Meta(ge=0, le=MAX_SECONDS, description="Seconds")] | None = None


class Cancel(Arguments, frozen=True):
    """Stop one of your descendants and all below it."""

    actor_id: str
    reason: str = ""


class ReadMore(Arguments, frozen=True):
    """Read on in a text that was shortened, from a character offset."""

    id: str
    offset: Count = 0


ACTOR_ARGUMENTS: dict[str, type[Arguments]] = {
    "send": Send,
    "create": Create,
    "become": Become,
    "wait": Wait,
    "cancel": Cancel,
    "read_more": ReadMore,
}


def read_arguments(call: ToolCall) -> Arguments:
    if len(msgspec.json.encode(call.input)) > MAX_BYTES:
        raise ToolError(f"That is {TOO_LARGE}. Put it in a file, and pass on the path.")
    return parse_arguments(ACTOR_ARGUMENTS[call.name], call.input)


async def run_actor_tool(agent: Agent, call: ToolCall, arguments: Arguments) -> Returned:
    """Gives the result, which is stored already or on its way."""
    if not isinstance(arguments, Wait):
        agent.lease.announce_tool(call)
    lease, me = agent.lease, agent.lease.actor.id
    match arguments:
        case Send(to=to, payload=payload, customer=customer):
            result = Returned(call.id, "Sent.")
            await lease.send(call, result, to=to, customer=customer or me, payload=payload)
        case Create() as create:
            result = await _create(agent, call, create)
        case Become() as become:
            result = Returned(call.id, "Stored. It applies from your next turn: end this one.")
            await lease.become(
                call,
                result,
                prompt=become.prompt,
                tools=_whitelist(agent, become.tools),
                context=become.context,
                reason=become.reason,
                forget=become.forget,
            )
        case Cancel(actor_id=target, reason=reason):
            result = Returned(call.id, f"{target} and all below it have stopped.")
            await lease.cancel(
                call, result, target=target, reason=reason[:200] or f"cancelled by {me}"
            )
        case Wait(until=until, timeout=timeout):
            result = Returned(call.id, "You slept.", wait=Waiting(until, timeout))
            lease.append(result)  # its event is the `actor_wait` that follows
        case ReadMore() as more:
            result = Returned(call.id, await _read_more(agent, more))
            lease.finish_tool(call, result)
    return result


def _tool_names(written: list[str]) -> tuple[str, ...]:
    names = (tool_name(name) for name in written)
    return tuple(dict.fromkeys(name for name in names if name not in IMPLIED_TOOLS))


def _whitelist(agent: Agent, written: list[str] | None) -> tuple[str, ...] | None:
    if written is None:
        return None
    granted, tools = agent.lease.capabilities.tools, _tool_names(written)
    if excess := [name for name in tools if not covers(granted, name)]:
        raise ToolError(
            f"You were not granted {', '.join(excess)}. You have: {', '.join(granted)}."
        )
    return tools


async def _create(agent: Agent, call: ToolCall, create: Create) -> Returned:
    lease = agent.lease
    if not create.task.strip():
        raise ToolError("The task is empty. Say what the child should do, and what to return.")
    try:
        capabilities = narrow(lease.capabilities, _wish(agent, create.capabilities))
    except ValueError as excess:
        raise ToolError(f"You cannot grant more than you have: {excess}.") from None
    child = Blueprint(
        name=" ".join(create.name.split())[:60] or "actor",
        capabilities=capabilities,
        settings=replace(
            lease.settings, model=_model(agent, create.model), timeout=None, output_schema=None
        ),
        behavior=Behavior(tools=capabilities.tools),
        task=create.task,
    )
    while True:
        child_id = new_id(child.name)
        result = Returned(call.id, json.dumps({"actor_id": child_id}))
        customer = create.customer or lease.actor.id
        try:
            await lease.create(call, result, child_id=child_id, child=child, customer=customer)
        except IdTaken:
            continue
        return result


def _wish(agent: Agent, asked: _Wish) -> RequestedCapabilities:
    tools = None if asked.tools is None else _tool_names(asked.tools)
    files = None if asked.files is None else _files(agent, asked.files)
    return RequestedCapabilities(
        tools, asked.cost_limit, files, asked.network, asked.create_limit, asked.depth_limit
    )


def _files(agent: Agent, asked: list[_Grant]) -> Grants:
    try:
        files = tuple(Grant(normal_path(grant.path), grant.mode) for grant in asked)
    except ValueError as error:
        raise ToolError(str(error)) from None
    if not agent.runs_tools_here:
        return files
    return follow_links(agent.worker.toolbox.folder(agent.lease.settings.workspace), files)


def _model(agent: Agent, name: str) -> Model:
    own = agent.lease.settings.model
    if name.lower() in ("", "inherit") or model_id(name) == own.id:
        return own
    if model := known_model(name):
        return model
    raise ToolError(f'The model "{name}" has no known price. Use one of: {", ".join(ALIASES)}.')


async def _read_more(agent: Agent, more: ReadMore) -> str:
    index, _, part = more.id.partition(".")
    text = None
    if (index + part).isdecimal() and index and len(index + part) < 16:
        found = await queries.history(
            agent.lease.redis, agent.lease.actor.id, int(index), int(index)
        )
        text = frames.full_text(found[0], int(part or 0)) if found else None
    if text is None or more.offset >= len(text):
        raise ToolError(
            "There is no such text. Copy the id and offset from where it was shortened."
        )
    stop = more.offset + min(frames.TOOL_OUTPUT, agent.conversation.window) - 200
    rest = f"\n[Read on with offset {stop}, of {len(text)}.]" if stop < len(text) else ""
    return text[more.offset : stop] + rest
