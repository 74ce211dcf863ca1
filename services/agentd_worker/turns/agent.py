"""An agent's turn: the model is called, and its tools are run, until it answers or waits."""

import asyncio

from msgspec.structs import replace

from agentd.actors.records import Overflowed, PromptChanged, Record, Rejected, Replied
from agentd_worker.agent import Agent
from agentd_worker.conversation import compaction
from agentd_worker.conversation.reuse import reuse_reply
from agentd_worker.conversation.system_prompt import preamble, prompt_digest
from agentd_worker.model.metered_call import Estimate, metered_call, wanted_tokens
from agentd_worker.model.protocol import Reply
from agentd_worker.tools.dispatch import run_next_calls
from agentd_worker.tools.offered import offered_tools

_UNUSABLE = {
    "max_tokens": "Your reply was cut off at the token limit, so none of it was kept and none of"
    " its tool calls were run. Reply again, in smaller steps if you can.",
    "empty": "Your reply was empty. Call a tool, or end your turn with some text.",
}


async def take_turn(agent: Agent) -> None:
    """Any worker can enter this loop at any point of a turn: the conversation says where."""
    conversation, lease = agent.conversation, agent.lease
    while not conversation.failure:
        if not (reply := conversation.unfinished_reply):
            await _ask_model(agent)
        elif conversation.calls_without_result:
            await run_next_calls(agent)
        elif conversation.wait:
            await lease.wait(conversation.wait, reply.text)
            return
        elif conversation.ends_turn:
            await lease.end_without_answer(reply.text)
            return
        elif await _answer(agent, reply.text):
            return
    await lease.fail(conversation.failure)


async def _ask_model(agent: Agent) -> None:
    conversation, tools = agent.conversation, await offered_tools(agent)
    opening = await preamble(agent, tools.values())
    if opening.fingerprint != conversation.fingerprint:
        agent.note(PromptChanged(opening.fingerprint, prompt_digest(agent, tools.values())))
    if await reuse_reply(agent):
        return
    # With no tools there is seldom a second call, which alone would repay writing the cache.
    request = replace(opening.request, messages=conversation.messages(cached=bool(tools)))
    size, max_tokens = conversation.size_of(request), wanted_tokens(agent)
    if compaction.is_due(agent, request, max_tokens):
        await compaction.compact(agent, request)
        return
    estimate = Estimate(
        size=size,
        prompt_tokens=conversation.most_tokens(size),
        max_tokens=max_tokens,
        shared_prefix=None if conversation.tokens else opening.shared_prefix,
    )
    await metered_call(
        agent, request, estimate, lambda reply: _record_of(reply, size, conversation.window)
    )


def _record_of(reply: Reply, size: int, window: int) -> Record:
    """A reply that is cut off, refused or empty is never taken for an answer."""
    tokens = reply.usage.prompt_tokens + reply.usage.output_tokens
    record = Replied(reply.content, tokens, size if tokens else 0)  # some servers count nothing
    reason = reply.stop_reason
    if reason == "model_context_window_exceeded":
        return Overflowed(window)
    if reason == "tool_use" and record.calls:
        return record
    if reason in ("end_turn", "stop_sequence", "tool_use"):
        if record.text and not record.calls and reason != "tool_use":
            return record
        reason = "incomplete" if record.text or record.calls else "empty"
    return Rejected(
        reason, _UNUSABLE.get(reason, f"Your reply ended early ({reason}). Reply again.")
    )


async def _answer(agent: Agent, text: str) -> bool:
    """Gives whether the turn has ended. Text that is no answer need not fit the schema."""
    if (schema := agent.lease.settings.output_schema) is None:
        await agent.lease.answer(text, as_json=False)
        return True
    from agentd.output_schema import conform  # slow to import

    try:
        value = await asyncio.to_thread(conform, text, schema)
    except ValueError as miss:
        await agent.lease.end_without_answer(text)
        explanation = (
            f"Your answer does not fit the schema: {miss}. Answer again, with only the JSON."
        )
        agent.note(Rejected("output_schema", explanation))
        return False
    await agent.lease.answer(value, as_json=True)
    return True
