"""Replacing a conversation that nears the window by a summary of it."""

from typing import Any

from agentd.actors.records import Compacted
from agentd.store import queries
from agentd.store.lease import LeaseEnded
from agentd.text import as_text, shorten
from agentd_worker.agent import Agent
from agentd_worker.conversation import frames
from agentd_worker.conversation.state import Conversation
from agentd_worker.conversation.system_prompt import instructions
from agentd_worker.model.metered_call import Estimate, metered_call
from agentd_worker.model.request import ModelRequest, blocks_of, message

_LEAST_ROOM = 1000  # characters; if these do not fit, it is the system prompt that is too long


def is_due(conversation: Conversation, size: int, max_tokens: int) -> bool:
    """`size` is the next request's, in bytes. A token is seldom fewer than three."""
    estimate = conversation.tokens + (size - conversation.size) // 3
    nearly_full = estimate + min(max_tokens, conversation.window // 4) > 0.9 * conversation.window
    return bool(conversation.overflows or (nearly_full and conversation.exchanges))


async def compact(agent: Agent) -> None:
    """Each time that the API finds it too long, the next try has half the room."""
    conversation, lease = agent.conversation, agent.lease
    unanswered = _transcript(conversation.unanswered)
    room = 2 * conversation.window // 2 ** max(conversation.overflows - 1, 0)  # in characters
    if not conversation.exchanges:
        room = min(room, len(unanswered) // 2)
    if room < _LEAST_ROOM:
        await lease.fail("prompt_too_long")
        raise LeaseEnded
    if not conversation.exchanges:
        agent.note(_compacted(conversation, unanswered, room), restart=True)
        return

    past = "\n\n".join(
        f"[user]\n{_transcript(blocks_of(exchange.user))}\n\n"
        f"[assistant]\n{_transcript(blocks_of(exchange.without_thinking))}"
        for exchange in conversation.exchanges
    )
    shown = shorten(past, room) if conversation.overflows > 1 else past  # it fitted the last call
    text = f"{frames.frame('transcript', {}, shown)}\n\n{instructions('summarize')}"
    request = ModelRequest.of(lease.settings, [message("user", [{"type": "text", "text": text}])])
    awaited = await queries.still_to_report(lease.redis, lease.actor.id)

    def restart_with(summary: str) -> Compacted:
        story = frames.frame("summary", {}, summary or shorten(past, room // 8))
        parts = [
            "Your conversation grew too long, and has been replaced by what follows.",
            conversation.task and f"Your task:\n{shorten(conversation.task, room // 4)}",
            f"What has happened since:\n{story}",
            f"Still to report to you: {', '.join(awaited) or 'nobody'}.",
            f"Just in, and not yet acted on:\n{unanswered}",
        ]
        return _compacted(conversation, "\n\n".join(filter(None, parts)), room * 3 // 4)

    max_tokens = min(lease.settings.max_tokens, conversation.window // 8)
    estimate = Estimate(request.size(), request.size(), max_tokens)
    await metered_call(agent, request, estimate, lambda reply: restart_with(reply.text))


def _compacted(conversation: Conversation, text: str, limit: int) -> Compacted:
    return Compacted(
        text=text,
        limit=limit,
        task=conversation.task,
        behavior=conversation.behavior,
        window=conversation.window,
        seen=conversation.seen,
        shortened=conversation.shortened,
    )


def _transcript(blocks: list[dict[str, Any]]) -> str:
    def line(block: dict[str, Any]) -> str:
        match block["type"]:
            case "tool_use":
                return f"Called {block['name']}: {as_text(block['input'])}"
            case "tool_result":
                return frames.frame(
                    "error" if block.get("is_error") else "output", {}, as_text(block["content"])
                )
        return str(block.get("text", ""))

    return "\n".join(map(line, blocks))
