"""Answering as the model did in an earlier run, while an actor is told what its counterpart was."""

from msgspec.structs import replace

from agentd.actors.records import Compacted, Replied, decode_record
from agentd.actors.told import Digests, id_endings, with_ids_swapped
from agentd.store.encoding import json_text
from agentd.store.recording import RecordedReply, counterparts, decode_reply
from agentd_worker.agent import Agent


async def reuse_reply(agent: Agent) -> bool:
    """Gives whether the counterpart's next reply has been added to the conversation."""
    lease = agent.lease
    if not lease.is_reusing or lease.calls >= lease.settings.max_iterations:
        return False
    await agent.hand_back_if_due()
    if found := await lease.request("next_recorded_reply"):
        reply = decode_reply(found["reply"])
        if not (difference := await _difference(agent, reply.told)):
            await _take(agent, reply)
            return True
        lease.post("end_reuse", reason=difference)
    lease.is_reusing = False
    return False


async def _difference(agent: Agent, theirs: Digests) -> str | None:
    lease, told = agent.lease, agent.conversation.told
    ours = told.digests(await counterparts(lease.redis, lease.actor.run, told.id_endings()))
    compared = zip(Digests._fields, ours, theirs, strict=True)
    return next((part for part, own, other in compared if own != other), None)


async def _take(agent: Agent, reply: RecordedReply) -> None:
    lease, text = agent.lease, bytes(reply.record).decode()
    ids = await counterparts(lease.redis, lease.actor.run, id_endings(text))
    record = decode_record(with_ids_swapped(text, ids))
    if isinstance(record, Compacted):
        window = min(record.window, agent.conversation.window)
        record = replace(record, seen=agent.conversation.seen, window=window)
    lease.post(
        "reuse_reply",
        record=json_text(record),
        restart=isinstance(record, Compacted),
        said=record.text if isinstance(record, Replied) and record.text else None,
        saved=reply.cost,
    )
    lease.calls += reply.cost is not None
    agent.conversation.apply(record)
