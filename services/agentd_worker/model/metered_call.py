"""One call of the model under the cost limit: hold, call, and settle or back off."""

import random
import time
from collections.abc import Callable

from agentd.actors.blueprint import Model
from agentd.actors.records import Compacted, Overflowed, PromptChanged, Record
from agentd.store.lease import Hold, HoldRequest, LeaseEnded, WorstCase
from agentd_worker.agent import Agent
from agentd_worker.model.protocol import ModelApi, ModelError, Reply
from agentd_worker.model.scripted import ScriptedApi

_MOST_TRIES = {"passing": 7, "throttled": 20}  # in a row; then the run pauses, and loses nothing
_LONGEST_DELAY = 60.0


def api_of(agent: Agent) -> ModelApi:
    if agent.setup.script is not None:
        return ScriptedApi(agent)
    if agent.worker.api is None:
        raise ModelError("needs_a_person", "the worker has no ANTHROPIC_API_KEY")
    return agent.worker.api


async def metered_call(
    agent: Agent,
    prompt: bytes,
    *,
    most_tokens: int,
    max_tokens: int,
    shared: str | None,
    record_of: Callable[[Reply], Record],
) -> None:
    """Adds one record to the conversation, or ends the lease. `most_tokens` bounds the prompt."""
    lease, model = agent.lease, agent.lease.settings.model
    await agent.hand_back_if_due()
    if lease.calls >= lease.settings.max_iterations:
        await lease.fail("max_iterations")
        raise LeaseEnded
    hold = None
    try:
        api = api_of(agent)
        hold = await _hold(agent, api, prompt, most_tokens, max_tokens, shared)
        began = time.monotonic()
        reply = await api.reply(prompt, hold.max_tokens, lease.begin_reply if hold.leads else None)
    except ModelError as fault:
        return await _after_fault(agent, fault, sent=hold is not None)
    cost = model.price.cost(reply.usage, us_only=reply.us_only)
    event = {
        "model": "scripted" if agent.setup.script is not None else model.id,
        "usage": reply.usage,
        "stop_reason": reply.stop_reason,
        "duration_ms": round((time.monotonic() - began) * 1000),
        "cache_saved_usd": model.price.saving(reply.usage) / 1e9,
    }
    if hold.shrunk and reply.stop_reason == "max_tokens":
        return await lease.stop_at_limit(cost, event, reply.text)
    record = record_of(reply)
    compacts = isinstance(record, Compacted)
    lease.store_reply(cost, event, record, "" if compacts else reply.text, restart=compacts)
    return agent.conversation.apply(record)


async def _hold(
    agent: Agent, api: ModelApi, prompt: bytes, tokens: int, max_tokens: int, shared: str | None
) -> Hold:
    lease, model = agent.lease, agent.lease.settings.model
    hold = await lease.hold(hold_request(model, len(prompt), tokens, max_tokens, shared))
    if not hold.must_count:
        return hold
    if (counted := await api.count_tokens(prompt)) is not None:
        tokens = counted + counted // 100 + 16  # the service calls its count an estimate
    return await lease.hold(
        hold_request(model, len(prompt), tokens, max_tokens, shared, counted=True)
    )


def hold_request(
    model: Model,
    size: int,
    tokens: int,
    max_tokens: int,
    shared: str | None,
    *,
    counted: bool = False,
) -> HoldRequest:
    want = WorstCase(*model.price.worst_case(tokens), max_tokens, counted, size)
    return HoldRequest(want, model.id, random.random(), shared)


async def _after_fault(agent: Agent, fault: ModelError, *, sent: bool) -> None:
    lease, unknown = agent.lease, fault.unknown and sent
    if fault.kind == "too_long":
        agent.note(Overflowed(fault.window or agent.conversation.window))
        await lease.fail_call(fault.reason)
    elif fault.kind == "stale_thinking" and not lease.failures:
        agent.note(PromptChanged(""))  # as after a release that words old messages differently
        await lease.fail_call(fault.reason)
    elif fault.kind in ("fatal", "stale_thinking"):
        await lease.fail_call(fault.reason)
        await lease.fail(f"api: {fault.reason}")
        raise LeaseEnded
    elif lease.failures + 1 >= _MOST_TRIES.get(fault.kind, 0):
        await lease.fail_call(fault.reason, unknown=unknown, needs_a_person=True)
    else:
        backoff = min(2.0**lease.failures / 2, _LONGEST_DELAY) * random.uniform(0.5, 1)
        delay = max(fault.retry_after or backoff, 0.01)
        await lease.fail_call(
            fault.reason, unknown=unknown, delay=delay, shared=fault.kind == "throttled"
        )
