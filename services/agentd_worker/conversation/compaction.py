"""Replacing a conversation by a summary of it, before it gets too long or too dear."""

from collections.abc import Iterator

from msgspec.structs import replace

from agentd.actors.records import Block, Compacted, Record, Unsummarized
from agentd.store import queries
from agentd.store.lease import LeaseEnded
from agentd.text import as_text, shorten
from agentd_worker.agent import Agent
from agentd_worker.conversation import frames
from agentd_worker.conversation.images import images_in
from agentd_worker.conversation.state import BYTES_A_TOKEN, Conversation
from agentd_worker.conversation.system_prompt import instructions
from agentd_worker.model.metered_call import Estimate, metered_call
from agentd_worker.model.protocol import Reply
from agentd_worker.model.request import ModelRequest, blocks_of, message

_FULL = 0.9  # the share of a limit at which a conversation is compacted
_LEAST_ROOM = 1000  # characters; if these do not fit, it is the system prompt that is too long
_MOST_TRIES = 3  # at a summary. Then the conversation's own beginning and end stand in for it.
_SHOWN_LATER = "[You are shown this after the summary.]"


def is_due(agent: Agent, request: ModelRequest, max_tokens: int) -> bool:
    conversation = agent.conversation
    tokens = conversation.likely_tokens(conversation.size_of(request))
    nearly_full = tokens + min(max_tokens, conversation.window // 4) > _FULL * conversation.window
    is_long = nearly_full or tokens > _FULL * _longest_prompt(agent, request)
    return bool(conversation.overflows or (is_long and conversation.exchanges))


def _longest_prompt(agent: Agent, request: ModelRequest) -> int:
    """In tokens: where the price steps up, if a compacted conversation would be well below that."""
    conversation = agent.conversation
    for tier in agent.lease.settings.model.price.tiers[1:]:
        kept = sum(map(len, (*request.system, *request.tools, conversation.task)))
        kept += sum(map(len, conversation.from_people))
        if kept / BYTES_A_TOKEN < tier.above / 3:
            return min(tier.above, conversation.window)
    return conversation.window


async def compact(agent: Agent, request: ModelRequest) -> None:
    """Takes the place of `request`. The room halves each time that a try is too long."""
    conversation, lease = agent.conversation, agent.lease
    longest = _longest_prompt(agent, request)
    room = 2 * longest // 2 ** max(conversation.overflows - 1, 0)  # in characters
    if not conversation.exchanges:
        await _shorten_first_message(agent, room)
        return
    if room < _LEAST_ROOM:
        await lease.fail("prompt_too_long")
        raise LeaseEnded
    awaited = await queries.still_to_report(lease.redis, lease.actor.id)
    if len(conversation.failed_summaries) >= _MOST_TRIES:
        excerpt = shorten(_transcript(conversation), room // 4)
        agent.note(_restart(conversation, excerpt, awaited, room), restart=True)
        return

    def record_of(reply: Reply) -> Record:
        if reply.stop_reason not in ("end_turn", "stop_sequence"):
            return Unsummarized(reply.stop_reason)
        if not reply.text or any(block["type"] == "tool_use" for block in reply.content):
            return Unsummarized("incomplete")
        return _restart(conversation, reply.text, awaited, room)

    max_tokens = min(lease.settings.max_tokens, longest // 8)
    asking, estimate = _summary_request(conversation, request, room, longest, max_tokens)
    await metered_call(agent, asking, estimate, record_of)


def _summary_request(
    conversation: Conversation, request: ModelRequest, room: int, longest: int, max_tokens: int
) -> tuple[ModelRequest, Estimate]:
    """It is asked for at the end of the conversation, which is then read from the cache.

    If that does not fit, what has just come in is left out, and after that, more and more.
    """
    question = _question(conversation, max_tokens)
    results = (block for block in conversation.unanswered if block["type"] == "tool_result")
    endings = (conversation.unanswered, [result | {"content": _SHOWN_LATER} for result in results])
    for ending in endings[conversation.overflows :]:
        messages = conversation.messages_ending_in([*ending, question], cached=bool(request.tools))
        asking = replace(request, messages=messages)
        size = conversation.size_of(asking, with_new_images=ending is conversation.unanswered)
        tokens = conversation.likely_tokens(size)
        fitting = min(max_tokens, conversation.window - tokens)
        if tokens <= longest and fitting >= max_tokens // 2:
            return asking, Estimate(size, conversation.most_tokens(size), fitting)
    past = _transcript(conversation)
    shown = shorten(past, room) if conversation.overflows > 1 else past  # it fitted the last call
    transcript = frames.frame("transcript", {}, shown)
    alone = message("user", [{"type": "text", "text": transcript}, question])
    asking = replace(request, tools=(), system=(), messages=[alone])
    return asking, Estimate(asking.size(), asking.size(), max_tokens)


def _question(conversation: Conversation, max_tokens: int) -> Block:
    """It asks for fewer words after each summary that was cut off."""
    words = max_tokens // 4 // 2 ** conversation.failed_summaries.count("max_tokens")
    text = f"{instructions('summarize')} Use at most {words} words."
    if conversation.failed_summaries:
        text += " Your last try could not be used. Reply with plain text, and nothing else."
    return {"type": "text", "text": text}


def _restart(conversation: Conversation, summary: str, awaited: list[str], room: int) -> Compacted:
    """If its text is too long, the middle is left to `read_more`. So what must stay comes first."""
    task = conversation.task and f"Your task:\n{conversation.task}"
    said = "\n\n".join(conversation.from_people)
    story = [
        said and f"What people have said to you, word for word:\n{said}",
        f"What has happened so far:\n{frames.frame('summary', {}, summary)}",
        f"Still to report to you: {', '.join(awaited) or 'nobody'}.",
    ]
    parts = [task, *story] if len(task) < room // 4 else [*story, task]
    opening = "Your conversation grew too long, and has been replaced by what follows."
    kept = "\n\n".join(filter(None, [opening, *parts]))
    text = f"{kept}\n\nJust in, and not yet acted on:\n{_as_text(conversation.unanswered)}"
    # `fit` shows three quarters of the limit from the beginning.
    enough = min(len(kept) * 4 // 3 + _LEAST_ROOM, conversation.window * 3 // 2)
    limit = max(room * 3 // 4, enough if conversation.overflows < 2 else 0)
    return _compacted(conversation, text, limit, images_in(conversation.unanswered))


async def _shorten_first_message(agent: Agent, room: int) -> None:
    """There is nothing to summarize. Its images go first, and then half of its text each time."""
    conversation = agent.conversation
    text = _as_text(conversation.unanswered)
    if not images_in(conversation.unanswered):
        room = min(room, len(text) // 2)
    if room < _LEAST_ROOM:
        await agent.lease.fail("prompt_too_long")
        raise LeaseEnded
    agent.note(_compacted(conversation, text, room, []), restart=True)


def _compacted(conversation: Conversation, text: str, limit: int, images: list[Block]) -> Compacted:
    return Compacted(
        text=text,
        limit=limit,
        task=conversation.task,
        behavior=conversation.behavior,
        window=conversation.window,
        seen=conversation.seen,
        shortened=conversation.shortened,
        from_people=tuple(conversation.from_people),
        attachments=tuple(images),
    )


def _transcript(conversation: Conversation) -> str:
    return "\n\n".join(
        f"[user]\n{_as_text(blocks_of(exchange.user))}\n\n"
        f"[assistant]\n{_as_text(blocks_of(exchange.without_thinking))}"
        for exchange in conversation.exchanges
    )


def _as_text(content: str | list[Block]) -> str:
    return content if isinstance(content, str) else "\n".join(_lines(content))


def _lines(blocks: list[Block]) -> Iterator[str]:
    for block in blocks:
        match block["type"]:
            case "text":
                yield block["text"]
            case "image":
                yield "[An image]"
            case "tool_use":
                yield f"Called {block['name']}: {as_text(block['input'])}"
            case "tool_result":
                kind = "error" if block.get("is_error") else "output"
                yield frames.frame(kind, {}, _as_text(block["content"]))
