"""The cost limit is a hard cap."""

import asyncio
import json
import random
import re
import threading

import pytest

from agentd import AgentdError
from support.batches import hurry
from support.model import EXPIRED, WAIT, Error, Say, by_task, call, in_turn
from support.stack import soon

LOOK = call("glob", pattern="*")


def spendthrift(request):
    more = [call("create", task="More.")] * 3 if "create" in request.tools else []
    return Say([*more, LOOK], tokens=request.body["max_tokens"], delay=0.05)


async def test_the_limit_holds_for_a_runaway_tree_on_two_workers(stack, model):
    await stack.add_worker()
    model.script = spendthrift
    outcome = await stack.run(max_tokens=2000, capabilities={"cost_limit": 1})
    assert (outcome.status, outcome.reason) == ("paused", "cost_limit")
    assert 0.9 < model.usd <= 1 and outcome.cost_usd == pytest.approx(model.usd)
    assert model.most_open > 2


async def test_the_limit_holds_under_the_surcharge_for_us_only_inference(stack, model):
    model.script = lambda r: Say(LOOK, tokens=r.body["max_tokens"], usage={"inference_geo": "us"})
    outcome = await stack.run(capabilities={"cost_limit": 0.1})
    assert 0.08 < model.usd <= 0.1 and outcome.cost_usd == pytest.approx(model.usd)


async def test_holds_take_three_quarters_of_what_is_left_and_the_rest_wait_in_order(stack, model):
    gates = [threading.Event() for _ in range(8)]
    model.script = lambda r: Say("ok", until=gates[int(re.search(r"N(\d)", r.task)[1])])
    steps = "steps: [{name: s, for_each: [0,1,2,3,4,5,6,7], prompt: 'N${{ item }}', tools: []}]"
    stack.folder.write("f.yaml", f"model: claude-sonnet-4-6\n{steps}")
    run = await stack.client.submit(stack.folder.path / "f.yaml", cost_limit=0.34)
    root = f"agentd:actor:{run.root_id}"
    await soon(lambda: stack.redis.client.hget(root, "queued") == "5" and model.open == 3)
    assert 0.2e9 < int(stack.redis.client.hget(root, "held")) <= 0.75 * 0.34e9
    assert {request.body["max_tokens"] for request in model.requests} == {4096}
    for number, gate in enumerate(gates):
        gate.set()
        await soon(lambda n=number: len(model.requests) >= min(n + 4, 8))
        assert model.asked(f"N{min(number + 3, 7)}")
    assert (await stack.outcome(run)).status == "completed"


async def test_when_money_is_short_calls_get_what_their_siblings_needed(stack, model):
    model.script = lambda r: Say("ok", tokens=5000 if "N99." in r.task else 100, delay=0.3)
    steps = "steps: [{name: s, for_each: '${{ range(100) }}', prompt: 'N${{ item }}.', tools: []}]"
    assert (await stack.flow(steps, cost_limit=1)).result == ["ok"] * 100
    assert model.most_open > 15  # one hold of 32,000 tokens would take half of the limit
    assert min(request.body["max_tokens"] for request in model.requests) == 1024
    *cut_off, whole = model.asked("N99.")
    assert whole.body["max_tokens"] >= 4 * cut_off[-1].body["max_tokens"]
    assert whole.body["messages"] == cut_off[0].body["messages"]
    assert ["higher --cost-limit" in e["text"] for e in stack.of_type("run_notice")] == [True]


async def test_a_short_run_does_not_make_an_item_waste_its_own_small_limit(stack, model):
    model.script = lambda r: Say("ok", tokens=4800 if "N0." in r.task else 100)
    each = "for_each: '${{ range(20) }}', capabilities: {cost_limit: 0.1}"
    steps = f"steps: [{{name: s, {each}, prompt: 'N${{{{ item }}}}.', tools: []}}]"
    assert (await stack.flow(steps, cost_limit=0.5)).result == ["ok"] * 20


async def test_when_money_is_short_a_large_input_is_counted(stack, model):
    all_sent = threading.Event()
    model.script = lambda r: Say("ok", until=all_sent)
    prompt = "N${{ item }} " + "word " * 8000  # 8 of these cost $1.30 by bytes, $0.33 by tokens
    steps = f"steps: [{{name: s, for_each: '${{{{ range(8) }}}}', prompt: '{prompt}', tools: []}}]"
    flow = asyncio.create_task(stack.flow(steps, cost_limit=1.4))
    await soon(lambda: model.open == 8)
    all_sent.set()
    assert (await flow).status == "completed"
    assert model.counted >= 4


async def test_an_actor_keeps_the_max_tokens_that_a_cut_off_has_doubled(stack, model):
    long = Say(LOOK, tokens=3000)
    model.script = in_turn(long, long, call("wait", timeout=0.01), long, "done")
    await stack.run(max_tokens=2000)
    assert [r.body["max_tokens"] for r in model.requests] == [2000, 4000, 4000, 4000, 4000]


async def test_a_lone_call_shrinks_and_if_cut_off_goes_on_with_more_money(stack, model):
    model.script = in_turn(Say("long", tokens=5000))
    outcome = await stack.run(capabilities={"cost_limit": 0.05})
    assert outcome.status == "paused" and 1024 <= model.requests[0].body["max_tokens"] < 5000
    with pytest.raises(AgentdError, match="already committed"):
        await stack.last.resume(0.001)
    await stack.last.resume(1)
    assert (await stack.outcome(stack.last)).result == "long"
    assert model.requests[1].body["max_tokens"] == 32_000


async def test_tokens_are_counted_before_a_limit_stops_a_call(stack, model):
    outcome = await stack.run("word " * 20_000, max_tokens=1024, capabilities={"cost_limit": 0.2})
    assert outcome.status == "completed"  # its bytes alone would cost more than $0.40


async def test_a_limit_below_the_runs_fails_the_actor_and_its_subtree(stack, model):
    child = call("create", task="SPEND", capabilities={"cost_limit": 0.3})
    model.script = lambda r: (
        by_task(ROOT=[[child, WAIT], "noted"])(r) if "ROOT" in r.task else spendthrift(r)
    )
    assert (await stack.run("ROOT", max_tokens=1500)).result == "noted"
    assert 0.2 < model.usd - sum(r.usd for r in model.asked("ROOT")) <= 0.3
    assert 'reason="cost_limit"' in model.requests[-1].latest


async def test_a_price_in_the_file_is_used_for_an_unknown_model(stack, model):
    model.script = in_turn(
        Say("ok", usage={"input_tokens": 1000, "cache_creation_input_tokens": None}, tokens=100)
    )
    outcome = await stack.run(model="house-model", price={"input": 1, "output": 10})
    assert outcome.cost_usd == pytest.approx(0.002)


async def test_a_long_prompt_pays_its_tier_for_the_whole_request(stack, model):
    usage = {"input_tokens": 100_001, "cache_creation_input_tokens": 0}
    model.script = in_turn(Say("ok", usage=usage, tokens=1000))
    assert (await stack.run(model="haiku")).cost_usd == pytest.approx(5 * (0.0100001 + 0.0005))


@pytest.mark.parametrize("seed", range(25))
async def test_random_actors_under_tight_budgets_keep_every_invariant(stack, model, seed):
    """`Stack.outcome` checks the events, and the `redis` fixture what is left in Redis."""
    dice, known = random.Random(seed), ["human"]

    def act(request):
        someone = dice.choice(known)
        limit = {"cost_limit": dice.choice([0.02, 0.06, 0.2])} if dice.random() < 0.4 else {}
        return dice.choice([
            call("send", to=someone, payload="hi", customer=dice.choice(known)),
            call("send", to=dice.choice(known), payload=[1]),
            call("create", task="Go.", capabilities=limit),
            call("create", task="Go.", capabilities=limit),
            call("create", task="Go.", customer=someone),
            call("become", prompt=str(dice.random()), forget=dice.random() < 0.3),
            call("cancel", actor_id=dice.choice([someone, *request.children])),
            call("wait", until=dice.choice(["all", "any"]), timeout=dice.choice([None, None, 0.02])),
        ])  # fmt: skip

    def script(request):
        known.append(request.identity())
        said = [act(request) for _ in range(dice.randint(1, 4))] if dice.random() < 0.7 else "done"
        stop = dice.choice([None] * 30 + ["refusal", "max_tokens"])
        tokens = dice.choice([50, 50, 50, request.body["max_tokens"]])
        breaks = dice.choice([None] * 40 + ["drop"])
        return Say(said, delay=dice.random() / 50, tokens=tokens, stop=stop, breaks=breaks)

    model.script = script
    await stack.add_worker(concurrency=2)
    limit = dice.choice([0.1, 0.4, 1.5])
    outcome = await stack.run(
        max_tokens=1100, max_iterations=12, capabilities={"cost_limit": limit}
    )
    assert model.usd <= limit
    if outcome.status == "paused":
        await stack.last.resume(limit + 0.3)
        await stack.outcome(stack.last)
        assert model.usd <= limit + 0.3
    if (await stack.last.result()).status == "paused":
        await stack.last.cancel()
    assert (await stack.outcome(stack.last)).status != "paused"


@pytest.mark.parametrize("seed", range(4))
async def test_shrunk_batched_and_reused_calls_keep_every_limit_through_faults_and_kills(
    stack, model, seed
):
    """Half of the steps are batched, items have limits or none, and workers die at any moment."""
    dice = random.Random(seed)

    def script(request):
        if dice.random() < 0.06:
            return EXPIRED if request.batched else Error(500, retry_after=0.01)
        said = LOOK if not request.step and dice.random() < 0.5 else "done"
        tokens = dice.choice([50] * 8 + [1500, 6000, request.body["max_tokens"]])
        breaks = dice.choice([None] * 30 + ["drop"])
        return Say(said, delay=dice.random() / 20, tokens=tokens, breaks=breaks)

    async def kill(times):
        for _ in range(times):
            later = len(model.requests) + dice.randint(1, 4 * times)
            await soon(lambda n=later: len(model.requests) >= n)
            await stack.kill_workers()
            stack.redis.client.hset("agentd:pulse", "since", 0)  # Redis itself has not been away
            await stack.add_worker()

    async def skip_doubts():
        """A batch whose create a kill has cut short is looked for only briefly."""
        client = stack.redis.client
        while True:
            await asyncio.sleep(0.3)
            for row in client.keys("agentd:batch:*[0-9]"):
                if client.hget(row, "doubted_at"):
                    client.hincrby(row, "doubted_at", -10_000)

    each = {"for_each": list(range(8)), "needs": [], "tools": ["glob"], "on_failure": "continue"}
    steps = [
        {"name": f"s{n}", "prompt": f"S{n} ${{{{ item }}}}.", "batch": n % 2 == 0, **each}
        | ({"capabilities": {"cost_limit": dice.choice([0.03, 0.15])}} if n < 2 else {})
        for n in range(4)
    ]
    model.script, limit = script, dice.choice([0.3, 0.8, 2])
    model.batches.create_faults = dice.choices([None, None, "lose reply", "lose request"], k=4)
    chores = (hurry(stack.redis.client), kill(times=3), skip_doubts())
    tasks = [asyncio.create_task(chore) for chore in chores]
    try:
        outcome = await stack.flow(f"steps: {json.dumps(steps)}", cost_limit=limit)
        assert model.usd <= outcome.cost_usd + outcome.unconfirmed_usd + 1e-9
        assert model.usd <= limit
        while outcome.status == "paused":
            await stack.last.resume(limit := limit + 3)
            outcome = await stack.outcome(stack.last)
            assert model.usd <= limit
        assert outcome.status == "completed"
        booked = [e["cost_usd"] for e in stack.of_type("model_call") if e.get("batched")]
        billed = [request.usd for request in model.requests if request.batched]
        assert sorted(booked) == pytest.approx(sorted(billed))  # none was sent twice or lost

        before = model.usd
        steps[0]["prompt"] += " Edited."
        tasks.append(asyncio.create_task(kill(times=1)))
        again = await stack.flow(
            f"steps: {json.dumps(steps)}", cost_limit=0.2, reuse=outcome.run_id
        )
        assert again.reused_calls
        assert model.usd - before <= min(again.cost_usd + again.unconfirmed_usd + 1e-9, 0.2)
    finally:
        for task in tasks:
            task.cancel()


@pytest.mark.parametrize(("own_limit", "reply"), [(0.005, "x"), (0.05, Say("x", tokens=60_000))])
async def test_a_childs_own_limit_does_not_pause_a_run_that_is_itself_short(
    stack, model, own_limit, reply
):
    child = call("create", task="CHILD", capabilities={"cost_limit": own_limit})
    model.script = by_task(ROOT=[[child, WAIT], "noted"], CHILD=[reply])
    outcome = await stack.run("ROOT", max_tokens=64_000, capabilities={"cost_limit": 0.5})
    assert outcome.result == "noted" and 'reason="cost_limit"' in model.requests[-1].latest


async def test_money_that_comes_during_a_shrunk_call_is_used(stack, model):
    gate = threading.Event()
    model.script = in_turn(Say("long", tokens=5000, until=gate))
    run = await stack.submit(capabilities={"cost_limit": 0.05})
    await soon(lambda: model.open)
    await run.resume(10)
    gate.set()
    assert (await stack.outcome(run)).result == "long"
