"""What a reply has cost, and what its event says."""

from agentd.actors.money import NANO
from agentd.store.encoding import present
from agentd.store.lease import Charge
from agentd.text import shorten
from agentd_worker.agent import Agent
from agentd_worker.model.protocol import Reply

_TEXT_IN_EVENT = 2000  # characters


def charge_for(agent: Agent, reply: Reply, seconds: float, *, batched: bool = False) -> Charge:
    model = agent.lease.settings.model
    model_id = "scripted" if agent.setup.script is not None else model.id
    price = model.price.in_a_batch() if batched else model.price
    cost = price.cost(reply.usage, us_only=reply.us_only)
    agent.worker.tally.count_call(model_id, reply.usage, cost)
    event = present(
        model=model_id,
        usage=reply.usage,
        stop_reason=reply.stop_reason,
        duration_ms=round(seconds * 1000),
        cache_saved_usd=price.saving(reply.usage) / NANO,
        request_id=reply.request_id,
        stop_details=reply.stop_details,
        batched=batched or None,
    )
    if reply.stop_reason == "tool_use" and reply.text:
        event["text"] = shorten(reply.text, _TEXT_IN_EVENT)
    if not reply.has_counts:
        return Charge(None, None, event)
    return Charge(cost, reply.usage.output_tokens, event)
