"""Batched calls cost half, and no fault makes one be sent or paid for twice."""

import asyncio
import re

import pytest

from support.batches import Batch, hurry
from support.model import EXPIRED, THOUGHT, Error, Say, by_task, call, in_turn
from support.stack import soon

ITEMS = [str(number) for number in range(6)]


def item_of(request):
    return re.search(r"N(\d+)", request.task)[1]


@pytest.fixture(autouse=True)
async def hurried(redis, model):
    model.script = item_of
    task = asyncio.create_task(hurry(redis.client))
    yield
    task.cancel()


async def submit(stack, size=6, limit=5):
    step = f"{{name: s, for_each: {list(range(size))}, prompt: 'N${{{{ item }}}}', tools: []}}"
    file = stack.folder.write("f.yaml", f"model: claude-sonnet-4-6\nsteps: [{step}]")
    return await stack.client.submit(stack.folder.path / file, batch=True, cost_limit=limit)


async def assert_paid_once(stack, model, run):
    outcome = await stack.outcome(run)
    assert (outcome.result, outcome.unconfirmed_usd) == (ITEMS, 0)
    assert sorted(map(item_of, model.requests)) == ITEMS
    assert outcome.cost_usd == pytest.approx(model.usd)


def batch_in_state(stack, state):
    client = stack.redis.client
    rows = (f"agentd:batch:{name}" for name in client.zrange("agentd:batches", 0, -1))
    return next((row for row in rows if client.hget(row, "state") == state), None)


async def test_all_the_items_share_a_batch_at_half_price_and_hold_no_worker(idle_stack, model):
    await idle_stack.add_worker(concurrency=2)
    outcome = await idle_stack.outcome(await submit(idle_stack, size=70))
    assert outcome.result == [str(number) for number in range(70)]
    assert model.batches.sizes == [70]
    direct = sum(
        r.usage["input_tokens"] * 3 + r.usage["output_tokens"] * 15 for r in model.requests
    )
    assert outcome.cost_usd == pytest.approx(direct / 2e6)
    assert all(event["batched"] for event in idle_stack.of_type("model_call"))


async def test_the_holds_of_a_batch_take_all_that_is_left_and_no_more(stack, model):
    model.script = lambda request: Say("ok", tokens=request.body["max_tokens"])
    outcome = await stack.outcome(await submit(stack, size=40, limit=0.5))
    assert outcome.reason == "cost_limit"
    assert sum(r.usd for r in model.requests[: model.batches.sizes[0]]) > 0.8 * 0.5
    assert model.usd <= 0.5


@pytest.mark.parametrize("state", ["attempted", "sent"])
async def test_another_worker_collects_the_batch_of_one_that_died(stack, model, state):
    gate = model.batches.may_confirm if state == "attempted" else model.batches.may_end
    gate.clear()
    run = await submit(stack)
    await soon(lambda: model.batches.created and batch_in_state(stack, state))
    await stack.kill_workers()
    stack.redis.client.hset("agentd:pulse", "since", 0)  # Redis itself has not been away
    gate.set()
    await stack.add_worker()
    await assert_paid_once(stack, model, run)


async def test_a_batch_whose_create_was_never_answered_is_found_among_others(stack, model):
    model.batches.create_faults = ["lose reply"]
    model.batches.may_end.clear()
    run = await submit(stack)
    await soon(lambda: model.batches.created)
    foreign = [{"custom_id": name, "result": {"type": "expired"}} for name in ITEMS]
    model.batches.created += [Batch(f"other_{number}", foreign) for number in range(3)]
    row = await soon(lambda: batch_in_state(stack, "attempted"))
    stack.redis.client.hset(row, "doubted_at", 1)
    polls = int(stack.redis.client.hget(row, "polls") or 0)
    await soon(lambda: int(stack.redis.client.hget(row, "polls") or 0) > polls + 2)
    assert stack.redis.client.hget(f"agentd:actor:{run.root_id}", "held")
    model.batches.may_end.set()
    await assert_paid_once(stack, model, run)


async def test_a_batch_that_never_arrived_is_sent_again_once_that_is_certain(stack, model):
    model.batches.create_faults = ["lose request"]
    run = await submit(stack)
    row = await soon(lambda: batch_in_state(stack, "attempted"))
    await soon(lambda: int(stack.redis.client.hget(row, "polls") or 0) > 2)
    assert not model.requests
    stack.redis.client.hset(row, "doubted_at", 1)
    await assert_paid_once(stack, model, run)


async def test_a_server_with_no_batches_pauses_the_run(stack, model):
    model.batches.create_faults = [Error(404, "Not found")]
    run = await submit(stack)
    assert "the batch could not be created: 404" in (await stack.outcome(run)).reason
    await run.resume()
    await assert_paid_once(stack, model, run)


async def test_a_batch_that_cannot_be_read_pauses_the_run_with_those_who_wait_for_money(
    stack, model
):
    model.batches.read_error = Error(401, "key revoked")
    run = await submit(stack, limit=0.11)
    outcome = await stack.outcome(run)
    assert "key revoked" in outcome.reason
    assert model.batches.sizes == [3]
    model.batches.read_error = None
    await run.resume()
    await assert_paid_once(stack, model, run)


async def test_cancel_cancels_the_batch_before_the_run_ends(stack, model):
    model.batches.may_end.clear()
    run = await submit(stack)
    await soon(lambda: batch_in_state(stack, "sent"))
    await run.cancel()
    outcome = await stack.outcome(run)
    assert model.batches.created[0].cancelled
    assert outcome.unconfirmed_usd > model.usd


async def test_a_failed_request_is_treated_as_a_direct_calls_error(stack, model):
    model.script = in_turn(Error(500), Error(400, "max_tokens: 32000 > 5000, too many"), "fine")
    assert (await stack.run(batch=True)).result == "fine"
    assert model.requests[0].body["max_tokens"] == 5000
    model.script = in_turn(Error(400, "never"))
    outcome = await stack.run(batch=True)
    assert (outcome.status, outcome.reason, outcome.unconfirmed_usd) == (
        "failed",
        "api: 400 never",
        0,
    )


async def test_a_request_that_expires_three_times_pauses_the_run(stack, model):
    model.script = in_turn(EXPIRED, EXPIRED, EXPIRED, EXPIRED, "fine")
    assert "expired" in (await stack.run(batch=True)).reason
    assert len(model.errors) == 3
    await stack.last.resume()
    assert (await stack.outcome(stack.last)).result == "fine"


async def test_a_long_conversation_goes_over_to_direct_calls_and_stays_there(stack, model):
    stack.folder.write("page.txt", "Forty characters make up this very line\n" * 100)
    read = Say([THOUGHT, call("read", path="page.txt")], tokens=500)
    model.script = by_task(Go=[read] * 10 + ["done"])
    outcome = await stack.run(batch=True, tools=["read"])
    batched = [request.batched for request in model.requests]
    assert batched == sorted(batched, reverse=True)
    assert 2 < sum(batched) < 9
    assert outcome.cost_usd == pytest.approx(model.usd)


async def test_an_urgent_message_does_not_waste_a_call_that_is_in_a_batch(stack, model):
    model.script = in_turn(call("glob", pattern="*"), "done")
    model.batches.may_end.clear()
    run = await stack.submit(batch=True)
    await soon(lambda: model.batches.created)
    await run.send("HURRY", urgent=True)
    model.batches.may_end.set()
    assert (await stack.outcome(run)).result == "done"
    assert [("HURRY" in request.latest, request.step) for request in model.requests] == [
        (False, 0),
        (True, 1),
    ]
