"""The tools that make an agent an actor. Each effect is stored in one step with its result."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from agentd.actors import records
from agentd.actors.ids import new_id
from agentd.actors.limits import MAX_BYTES, TOO_LARGE
from agentd.actors.tool_names import covers
from agentd.errors import ToolError
from agentd.store import queries
from agentd.store.refusals import IdTaken
from agentd.tools.arguments import A, Arguments, make_tool
from agentd.tools.tool import Effect, ToolResult
from agentd_worker.conversation import frames
from agentd_worker.private_copies import take_copy_for_child
from agentd_worker.tools.invocation import AgentTool, Invocation
from agentd_worker.tools.new_child import Create, child_blueprint, grantable_names

Function = Callable[[A, Invocation], Awaitable[ToolResult]]
_LONGEST_WAIT = 7 * 86_400  # seconds


def actor_tool(arguments: type[A]) -> Callable[[Function[A]], AgentTool]:
    def decorate(function: Function[A]) -> AgentTool:
        tool = make_tool(function.__name__, arguments, Effect.ATOMIC, function)

        def parse(given: dict[str, Any]) -> Any:
            if len(msgspec.json.encode(given)) > MAX_BYTES:
                raise ToolError(f"That is {TOO_LARGE}. Put it in a file, and pass on the path.")
            return tool.parse(given)

        return replace(tool, parse=parse)

    return decorate


class Send(Arguments, frozen=True):
    """Send a message to an actor of this run, or to `human`. Returns at once."""

    to: str
    payload: Any
    customer: Annotated[str, Meta(description="Who should get the reply. Default: you")] = ""
    urgent: Annotated[bool, Meta(description="Join the turn that it is in")] = False


@actor_tool(Send)
async def send(arguments: Send, invocation: Invocation) -> ToolResult:
    lease, call, result = invocation.agent.lease, invocation.call, ToolResult("Sent.")
    invocation.announce()
    await lease.send(
        call,
        result.as_record(call.id),
        to=arguments.to,
        customer=arguments.customer or lease.actor.id,
        payload=arguments.payload,
        urgent=arguments.urgent,
    )
    return result


@actor_tool(Create)
async def create(arguments: Create, invocation: Invocation) -> ToolResult:
    lease, call = invocation.agent.lease, invocation.call
    child = child_blueprint(invocation.agent, arguments)
    customer = arguments.customer or lease.actor.id
    invocation.announce()
    while True:
        child_id = new_id(child.name)
        await take_copy_for_child(invocation.agent, child_id, child)
        result = ToolResult(json.dumps({"actor_id": child_id}))
        record = result.as_record(call.id)
        try:
            await lease.create(call, record, child_id=child_id, child=child, customer=customer)
        except IdTaken:
            continue
        return result


class Become(Arguments, frozen=True):
    """Replace your behavior from your next message on. `tools` and `context` default to current."""

    prompt: str
    tools: list[str] | None = None
    context: Any = None
    reason: str | None = None
    forget: Annotated[bool, Meta(description="Drop the conversation, your task too")] = False
    now: Annotated[bool, Meta(description="End your turn with this reply")] = False


@actor_tool(Become)
async def become(arguments: Become, invocation: Invocation) -> ToolResult:
    lease, call = invocation.agent.lease, invocation.call
    granted = lease.capabilities.tools
    whitelist = None if arguments.tools is None else grantable_names(arguments.tools)
    if excess := [name for name in whitelist or () if not covers(granted, name)]:
        raise ToolError(
            f"You were not granted {', '.join(excess)}. You have: {', '.join(granted)}."
        )
    result = ToolResult(_what_becoming_means(arguments, whitelist), ends_turn=arguments.now)
    invocation.announce()
    await lease.become(
        call,
        result.as_record(call.id),
        prompt=arguments.prompt,
        tools=whitelist,
        context=arguments.context,
        reason=arguments.reason,
        forget=arguments.forget,
    )
    return result


def _what_becoming_means(arguments: Become, whitelist: tuple[str, ...] | None) -> str:
    said = ["Stored." if arguments.now else "Stored. It applies from your next turn: end this one."]
    if whitelist is not None and "become" not in whitelist:
        said.append("Your new tools leave out become, so you cannot change again.")
    if arguments.forget:
        said.append("Your task is forgotten too: only the new prompt and the context remain.")
    return " ".join(said)


class Wait(Arguments, frozen=True):
    """End your turn and sleep until a message comes, or all (or any) of your awaited results."""

    until: Literal["all", "any"] = "all"
    timeout: Annotated[float, Meta(ge=0, description="Seconds, up to 7 days")] | None = None


@actor_tool(Wait)
async def wait(arguments: Wait, invocation: Invocation) -> ToolResult:
    """It is not announced, since its event is the `actor_wait` that follows."""
    if (arguments.timeout or 0) > _LONGEST_WAIT:
        raise ToolError(f"A wait lasts 7 days at most, which is a timeout of {_LONGEST_WAIT}.")
    result = ToolResult("You slept.", wait=records.Wait(arguments.until, arguments.timeout))
    invocation.agent.lease.append(result.as_record(invocation.call.id))
    return result


class Cancel(Arguments, frozen=True):
    """Stop one of your descendants and all below it."""

    actor_id: str
    reason: str = ""


@actor_tool(Cancel)
async def cancel(arguments: Cancel, invocation: Invocation) -> ToolResult:
    lease, call = invocation.agent.lease, invocation.call
    result = ToolResult(f"{arguments.actor_id} and all below it have stopped.")
    reason = arguments.reason[:200] or f"cancelled by {lease.actor.id}"
    invocation.announce()
    await lease.cancel(call, result.as_record(call.id), target=arguments.actor_id, reason=reason)
    return result


class ReadMore(Arguments, frozen=True):
    """Read on in a text that was shortened, from a character offset."""

    id: str
    offset: Annotated[int, Meta(ge=0)] = 0


async def _read_more(arguments: ReadMore, invocation: Invocation) -> ToolResult:
    agent, text = invocation.agent, None
    if reference := frames.parse_reference(arguments.id):
        index, part = reference
        found = await queries.history(agent.lease.redis, agent.lease.actor.id, index, index)
        text = frames.full_text(found[0], part) if found else None
    if text is None or arguments.offset >= len(text):
        raise ToolError(
            "There is no such text. Copy the id and offset from where it was shortened."
        )
    stop = arguments.offset + min(frames.TOOL_OUTPUT, agent.conversation.window) - 200
    rest = f"\n[Read on with offset {stop}, of {len(text)}.]" if stop < len(text) else ""
    return ToolResult(text[arguments.offset : stop] + rest)


read_more = make_tool("read_more", ReadMore, Effect.READS, _read_more)
