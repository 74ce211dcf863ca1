"""What becomes of an actor whose call brought no reply."""

import math
import random

from agentd import environment
from agentd.actors.records import ImagesRefused, Overflowed, PromptChanged, Record
from agentd.store.encoding import milliseconds
from agentd.store.lease import LeaseEnded, Retry
from agentd_worker.agent import Agent
from agentd_worker.model.protocol import ModelError


async def handle_error(agent: Agent, error: ModelError, *, was_batched: bool = False) -> None:
    """Returns only if the call can be tried again at once."""
    lease = agent.lease
    agent.worker.tally.faults[error.kind] += 1
    if remedy := _remedy(agent, error):
        agent.note(remedy)
    await lease.fail_call(
        error.reason,
        request_id=error.request_id,
        may_be_billed=error.may_be_billed,
        was_batched=was_batched,
        retry=_retry(error, lease.settings.model.id) if error.is_passing else None,
        needs_a_person=error.kind == "needs_a_person",
        has_expired=error.kind == "expired",
    )
    if error.kind in ("fatal", "stale_thinking") and not remedy:
        await lease.fail(f"api: {error.reason}")
        raise LeaseEnded


def _remedy(agent: Agent, error: ModelError) -> Record | None:
    """The change of the conversation after which the API may take it."""
    conversation = agent.conversation
    if error.kind == "too_long":
        return Overflowed(error.limit or conversation.window)
    if error.kind == "stale_thinking" and any(
        exchange.assistant != exchange.without_thinking for exchange in conversation.exchanges
    ):
        return PromptChanged("")  # as after a release that words old messages differently
    if error.kind == "fatal" and conversation.has_images and "image" in error.reason.lower():
        return ImagesRefused()
    return None


def _retry(error: ModelError, model: str) -> Retry:
    return Retry(
        patience_ms=math.ceil(environment.api_patience() * 1000),
        jitter=random.random(),
        after_ms=milliseconds(error.retry_after),
        model=model if error.kind == "throttled" else None,
        is_connection_fault=error.kind == "connection",
    )
