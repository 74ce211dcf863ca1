"""One call of the model under the cost limit: hold, call, and store the reply or back off."""

import asyncio
import random
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from agentd.actors.blueprint import Model
from agentd.actors.money import Usage
from agentd.actors.records import Compacted, Record, Rejected, Unsummarized
from agentd.store.lease import BatchedCall, Charge, Hold, HoldRequest, Lease, LeaseEnded, WorstCase
from agentd_worker.agent import Agent
from agentd_worker.model import batched_call
from agentd_worker.model.charge import charge_for
from agentd_worker.model.failed_call import handle_error
from agentd_worker.model.protocol import ModelApi, ModelError, Reply
from agentd_worker.model.request import ModelRequest
from agentd_worker.model.scripted import ScriptedApi

_QUICK_REPLY = 0.2  # seconds; for a reply that ends sooner, Redis need not hear that it began
RecordOf = Callable[[Reply], Record]


class Estimate(NamedTuple):
    """What is known of a request before it is sent."""

    size: int  # in bytes
    prompt_tokens: int  # at most
    max_tokens: int
    shared_prefix: str | None = None  # if siblings may be about to write it to the cache too
    counting: Literal["untried", "failed", "done"] = "untried"  # of the prompt's tokens, by the API
    is_batched: bool = False

    def hold_request(self, model: Model) -> HoldRequest:
        price = model.price.in_a_batch() if self.is_batched else model.price
        prompt, rate = price.worst_case(self.prompt_tokens)
        worst_case = WorstCase(
            input=prompt,
            rate=rate,
            max_tokens=self.max_tokens,
            size=self.size,
            counted=self.counting == "done",
            # A token is seldom fewer than three bytes, so a bound above that is far from the truth.
            rough=self.counting == "untried" and self.prompt_tokens > self.size // 3,
            batched=self.is_batched,
        )
        prefix = None if self.is_batched else self.shared_prefix
        return HoldRequest(worst_case, model.id, random.random(), prefix)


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
    agent: Agent, request: ModelRequest, estimate: Estimate, record_of: RecordOf
) -> None:
    """Makes one try. It adds a record to the conversation, ends the lease, or is to be repeated."""
    lease = agent.lease
    await agent.hand_back_if_due()
    if lease.calls >= lease.settings.max_iterations:
        await lease.fail("max_iterations")
        raise LeaseEnded
    try:
        api = api_of(agent)
        if most := await api.most_output(request.model):
            estimate = estimate._replace(max_tokens=min(estimate.max_tokens, most))
        if lease.settings.batch and agent.setup.script is None:
            last = await lease.collect_batched()
            if last.result:
                await _take_result(agent, last, request, estimate, record_of)
                return
            is_batched = batched_call.is_cheaper_batched(agent, last, request, estimate.size)
            estimate = estimate._replace(is_batched=is_batched)
        hold = await _take_hold(lease, api, request, estimate)
        if estimate.is_batched:
            body = request.with_max_tokens(hold.max_tokens).encode().decode()
            await lease.join_batch(body, batched_call.digest(request))
            return
        began = time.monotonic()
        reply = await _stream(lease, api, request, hold)
    except ModelError as error:
        await handle_error(agent, error)
    else:
        charge = charge_for(agent, reply, time.monotonic() - began)
        _store_reply(agent, reply, charge, hold.max_tokens, estimate, record_of)


async def _take_hold(
    lease: Lease, api: ModelApi, request: ModelRequest, estimate: Estimate
) -> Hold:
    while (hold := await lease.hold(estimate.hold_request(lease.settings.model))).count:
        try:
            counted = await api.count_tokens(request)
        except ModelError:
            if hold.count == "required":
                raise
            estimate = estimate._replace(counting="failed")
            continue
        if counted is not None:
            margin = counted // 100 + 16  # the service calls its count an estimate
            estimate = estimate._replace(prompt_tokens=counted + margin)
        estimate = estimate._replace(counting="done")
    return hold


async def _take_result(
    agent: Agent, last: BatchedCall, request: ModelRequest, estimate: Estimate, record_of: RecordOf
) -> None:
    assert agent.worker.api and last.result
    try:
        sent = request.with_max_tokens(last.max_tokens)
        reply = agent.worker.api.batched_reply(sent, last.result)
    except ModelError as error:
        await handle_error(agent, error, was_batched=True)
        return
    charge = charge_for(agent, reply, last.waited_ms / 1000, batched=True)
    if last.digest == batched_call.digest(request):
        _store_reply(agent, reply, charge, last.max_tokens, estimate, record_of)
    else:  # its prompt or tools have changed meanwhile, so the reply is to another conversation
        agent.lease.store_reply(charge, "", None)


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


def _store_reply(
    agent: Agent,
    reply: Reply,
    charge: Charge,
    sent_tokens: int,
    estimate: Estimate,
    record_of: RecordOf,
) -> None:
    lease = agent.lease
    record = record_of(reply)
    said = "" if isinstance(record, Compacted | Unsummarized) else reply.text
    if reply.stop_reason == "max_tokens":
        if sent_tokens < estimate.max_tokens:  # no fault of the model's, so it is not told
            lease.store_reply(charge, said, None, was_shrunk=True)
            return
        if isinstance(record, Rejected):
            lease.raised_tokens = 2 * sent_tokens
    lease.store_reply(charge, said, record, restart=isinstance(record, Compacted))
    agent.conversation.apply(record)
