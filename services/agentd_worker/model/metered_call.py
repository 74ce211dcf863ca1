"""One call of the model under the cost limit: hold, call, and store the reply or back off."""

import random
import time
from collections.abc import Callable
from typing import NamedTuple

from agentd.actors.blueprint import Model
from agentd.actors.money import NANO
from agentd.actors.records import (
    Compacted,
    ImagesRefused,
    Overflowed,
    PromptChanged,
    Record,
    Unsummarized,
)
from agentd.store.lease import Hold, HoldRequest, LeaseEnded, WorstCase
from agentd.text import shorten
from agentd_worker.agent import Agent
from agentd_worker.model.protocol import ModelApi, ModelError, Reply
from agentd_worker.model.request import ModelRequest
from agentd_worker.model.scripted import ScriptedApi

_MOST_TRIES = {"passing": 7, "throttled": 20}  # in a row; then the run pauses, and loses nothing
_LONGEST_DELAY = 60.0
_TEXT_IN_EVENT = 2000  # characters


class Estimate(NamedTuple):
    """What is known of a request before it is sent."""

    size: int  # in bytes
    prompt_tokens: int  # at most
    max_tokens: int
    shared_prefix: str | None = None  # if siblings may be about to write it to the cache too
    is_counted: bool = False  # the API was asked to count the prompt's tokens

    def hold_request(self, model: Model) -> HoldRequest:
        prompt, rate = model.price.worst_case(self.prompt_tokens)
        worst_case = WorstCase(prompt, rate, self.max_tokens, self.is_counted, self.size)
        return HoldRequest(worst_case, model.id, random.random(), self.shared_prefix)


def api_of(agent: Agent) -> ModelApi:
    if agent.setup.script is not None:
        return ScriptedApi(agent)
    if agent.worker.api is None:
        raise ModelError("needs_a_person", "the worker has no ANTHROPIC_API_KEY")
    return agent.worker.api


async def metered_call(
    agent: Agent, request: ModelRequest, estimate: Estimate, record_of: Callable[[Reply], Record]
) -> None:
    """Adds one record to the conversation, or ends the lease."""
    lease = agent.lease
    await agent.hand_back_if_due()
    if lease.calls >= lease.settings.max_iterations:
        await lease.fail("max_iterations")
        raise LeaseEnded
    hold = None
    try:
        api = api_of(agent)
        hold = await _take_hold(agent, api, request, estimate)
        began, on_begin = time.monotonic(), lease.begin_reply if hold.leads else None
        reply = await api.reply(request.with_max_tokens(hold.max_tokens), on_begin)
    except ModelError as error:
        await _handle_error(agent, error, was_sent=hold is not None)
    else:
        await _store_reply(agent, reply, hold, time.monotonic() - began, record_of)


async def _take_hold(
    agent: Agent, api: ModelApi, request: ModelRequest, estimate: Estimate
) -> Hold:
    lease, model = agent.lease, agent.lease.settings.model
    hold = await lease.hold(estimate.hold_request(model))
    if not hold.must_count:
        return hold
    if (counted := await api.count_tokens(request)) is not None:
        margin = counted // 100 + 16  # the service calls its count an estimate
        estimate = estimate._replace(prompt_tokens=counted + margin)
    return await lease.hold(estimate._replace(is_counted=True).hold_request(model))


async def _store_reply(
    agent: Agent, reply: Reply, hold: Hold, seconds: float, record_of: Callable[[Reply], Record]
) -> None:
    lease, model = agent.lease, agent.lease.settings.model
    cost = model.price.cost(reply.usage, us_only=reply.us_only)
    model_id = "scripted" if agent.setup.script is not None else model.id
    agent.worker.tally.count_call(model_id, reply.usage, cost)
    event = {
        "model": model_id,
        "usage": reply.usage,
        "stop_reason": reply.stop_reason,
        "duration_ms": round(seconds * 1000),
        "cache_saved_usd": model.price.saving(reply.usage) / NANO,
    }
    if reply.stop_reason == "tool_use" and reply.text:
        event["text"] = shorten(reply.text, _TEXT_IN_EVENT)
    if hold.shrunk and reply.stop_reason == "max_tokens":
        await lease.stop_at_limit(cost, event, reply.text)
        return
    record = record_of(reply)
    said = "" if isinstance(record, Compacted | Unsummarized) else reply.text
    lease.store_reply(cost, event, record, said, restart=isinstance(record, Compacted))
    agent.conversation.apply(record)


async def _handle_error(agent: Agent, error: ModelError, *, was_sent: bool) -> None:
    lease, may_be_billed = agent.lease, error.may_be_billed and was_sent
    agent.worker.tally.faults[error.kind] += 1
    if error.kind == "too_long":
        agent.note(Overflowed(error.window or agent.conversation.window))
        await lease.fail_call(error.reason)
    elif error.kind == "stale_thinking" and not lease.failures:
        agent.note(PromptChanged(""))  # as after a release that words old messages differently
        await lease.fail_call(error.reason)
    elif (
        error.kind == "fatal" and agent.conversation.has_images and "image" in error.reason.lower()
    ):
        agent.note(ImagesRefused())
        await lease.fail_call(error.reason)
    elif error.kind in ("fatal", "stale_thinking"):
        await lease.fail_call(error.reason)
        await lease.fail(f"api: {error.reason}")
        raise LeaseEnded
    elif lease.failures + 1 >= _MOST_TRIES.get(error.kind, 0):
        await lease.fail_call(error.reason, may_be_billed=may_be_billed, needs_a_person=True)
    else:
        backoff = min(2.0**lease.failures / 2, _LONGEST_DELAY) * random.uniform(0.5, 1)
        await lease.fail_call(
            error.reason,
            may_be_billed=may_be_billed,
            delay=max(error.retry_after or backoff, 0.01),
            holds_back_others=error.kind == "throttled",
        )
