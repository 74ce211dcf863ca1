"""An actor's side of a batch: whether its call goes into one, and what came of the last."""

import hashlib

from agentd.actors.money import Usage
from agentd.store.lease import BatchedCall
from agentd_worker.agent import Agent
from agentd_worker.model.request import ModelRequest

_SHORTEST_CACHED = 1024  # tokens; the API caches no shorter prompt


def digest(request: ModelRequest) -> str:
    """By this a result is known to answer the request that the actor would send now."""
    return hashlib.sha256(request.encode()).hexdigest()


def is_cheaper_batched(agent: Agent, last: BatchedCall, request: ModelRequest, size: int) -> bool:
    """A batch seldom reads the cache, so a long conversation is cheaper in direct calls.

    An actor does not come back to batches before it is compacted, since its cache would go cold.
    """
    conversation, price = agent.conversation, agent.lease.settings.model.price
    if last.goes_direct:
        return False
    cached = conversation.tokens
    if not request.tools or cached < _SHORTEST_CACHED:
        return True
    added = max(conversation.likely_tokens(size) - cached, 0)
    direct = Usage(
        output_tokens=last.longest_reply,
        cache_creation_input_tokens=added,
        cache_read_input_tokens=cached,
    )
    uncached = Usage(input_tokens=cached + added, output_tokens=last.longest_reply)
    return price.in_a_batch().cost(uncached) <= price.cost(direct)
