"""One call of the model under the cost limit: hold, call, and store the reply or back off."""

import asyncio
import random
import time
from collections.abc import Callable
from typing import NamedTuple

from agentd.actors.blueprint import Model
from agentd.actors.money import NANO, Usage
from agentd.actors.records import Compacted, Record, Rejected, Unsummarized
from agentd.store.encoding import present
from agentd.store.lease import Charge, Hold, HoldRequest, Lease, LeaseEnded, WorstCase
from agentd.text import shorten
from agentd_worker.agent import Agent
from agentd_worker.model.failed_call import handle_error
from agentd_worker.model.protocol import ModelApi, ModelError, Reply
from agentd_worker.model.request import ModelRequest
from agentd_worker.model.scripted import ScriptedApi

_QUICK_REPLY = 0.2  # seconds; for a reply that ends sooner, Redis need not hear that it began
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
        # A token is seldom fewer than three bytes, so a bound above that is far from the truth.
        is_rough = not self.is_counted and self.prompt_tokens > self.size // 3
        worst_case = WorstCase(prompt, rate, self.max_tokens, self.is_counted, self.size, is_rough)
        return HoldRequest(worst_case, model.id, random.random(), self.shared_prefix)


def api_of(agent: Agent) -> ModelApi:
    if agent.setup.script is not None:
        return ScriptedApi(agent)
    if agent.worker.api is None:
        raise ModelError("needs_a_person", "the worker has no ANTHROPIC_API_KEY")
    return agent.worker.api


def wanted_tokens(agent: Agent) -> int:
    """The `max_tokens` of the actor's next call, as far as money and the model allow."""
    settings, window = agent.lease.settings, agent.conversation.window
    tokens = settings.max_tokens
    if window < settings.model.window:  # the server has turned out to have a smaller one
        tokens = min(tokens, window // 4)
    return max(tokens, min(agent.lease.raised_tokens, window // 2))


async def metered_call(
    agent: Agent, request: ModelRequest, estimate: Estimate, record_of: Callable[[Reply], Record]
) -> None:
    """Makes one try. It adds a record to the conversation, ends the lease, or is to be repeated."""
    lease = agent.lease
    await agent.hand_back_if_due()
    if lease.calls >= lease.settings.max_iterations:
        await lease.fail("max_iterations")
        raise LeaseEnded
    hold = None
    try:
        api = api_of(agent)
        if most := await api.most_output(request.model):
            estimate = estimate._replace(max_tokens=min(estimate.max_tokens, most))
        hold = await _take_hold(lease, api, request, estimate)
        began = time.monotonic()
        reply = await _stream(lease, api, request, hold)
    except ModelError as error:
        await handle_error(agent, error, was_sent=hold is not None)
    else:
        charge = _charge(agent, reply, time.monotonic() - began)
        _store_reply(agent, reply, charge, hold.max_tokens, estimate, record_of)


async def _take_hold(
    lease: Lease, api: ModelApi, request: ModelRequest, estimate: Estimate
) -> Hold:
    model = lease.settings.model
    hold = await lease.hold(estimate.hold_request(model))
    if not hold.must_count:
        return hold
    if (counted := await api.count_tokens(request)) is not None:
        margin = counted // 100 + 16  # the service calls its count an estimate
        estimate = estimate._replace(prompt_tokens=counted + margin)
    return await lease.hold(estimate._replace(is_counted=True).hold_request(model))


async def _stream(lease: Lease, api: ModelApi, request: ModelRequest, hold: Hold) -> Reply:
    """Reports what the prompt costs, so that a call that is lost from then on counts for less."""
    input_cost: int | None = None
    report: asyncio.TimerHandle | None = None

    def on_begin(usage: Usage) -> None:
        nonlocal input_cost, report
        if usage.prompt_tokens:
            input_cost = lease.settings.model.price.most_for_prompt(usage)
        if hold.leads:
            lease.begin_reply(input_cost)
        elif input_cost and not report:
            loop = asyncio.get_running_loop()
            report = loop.call_later(_QUICK_REPLY, lease.begin_reply, input_cost)

    try:
        return await api.reply(request.with_max_tokens(hold.max_tokens), on_begin)
    except ModelError:
        if report:
            lease.begin_reply(input_cost)
        raise
    finally:
        if report:
            report.cancel()


def _charge(agent: Agent, reply: Reply, seconds: float) -> Charge:
    model = agent.lease.settings.model
    model_id = "scripted" if agent.setup.script is not None else model.id
    cost = model.price.cost(reply.usage, us_only=reply.us_only)
    agent.worker.tally.count_call(model_id, reply.usage, cost)
    event = present(
        model=model_id,
        usage=reply.usage,
        stop_reason=reply.stop_reason,
        duration_ms=round(seconds * 1000),
        cache_saved_usd=model.price.saving(reply.usage) / NANO,
        request_id=reply.request_id,
        stop_details=reply.stop_details,
    )
    if reply.stop_reason == "tool_use" and reply.text:
        event["text"] = shorten(reply.text, _TEXT_IN_EVENT)
    if not reply.has_counts:
        return Charge(None, None, event)
    return Charge(cost, reply.usage.output_tokens, event)


def _store_reply(
    agent: Agent,
    reply: Reply,
    charge: Charge,
    sent_tokens: int,
    estimate: Estimate,
    record_of: Callable[[Reply], Record],
) -> None:
    lease = agent.lease
    record = record_of(reply)
    said = "" if isinstance(record, Compacted | Unsummarized) else reply.text
    if reply.stop_reason == "max_tokens":
        if sent_tokens < estimate.max_tokens:  # no fault of the model's, so it is not told
            lease.store_reply(charge, said, None)
            return
        if isinstance(record, Rejected):
            lease.raised_tokens = 2 * sent_tokens
    lease.store_reply(charge, said, record, restart=isinstance(record, Compacted))
    agent.conversation.apply(record)
