"""Faults at every commit point in turn, and at random. AGENTD_CHAOS_FAULTS=200 is the long mode."""

import asyncio
import itertools
import json
import os
import random
import time
from collections import Counter

import pytest

from support.invariants import check_events, of_type
from support.model import THOUGHT, WAIT, by_task, call, counting_tree
from support.processes import eventually
from support.relay import Relay

FAULTS = int(os.environ.get("AGENTD_CHAOS_FAULTS", 6))
FLOW = """steps:
  - {name: boss, prompt: BOSS}
  - {name: last, prompt: "LAST ${{ steps.boss.result }}"}"""
EVERY_PRIMITIVE = by_task(
    BOSS=[
        [THOUGHT, call("create", task="AIDE"), call("bash", command="echo x >> log")],
        lambda r: [THOUGHT, call("send", to=r.children[0], payload="ping"), WAIT],
        [THOUGHT, call("become", prompt="Sum up.")],
        "-",
        lambda r: f"pongs={r.heard.count('pong')}",
    ],
    AIDE=[WAIT, lambda r: "pong" * r.heard.count("ping")],
    LAST=[lambda r: r.task.split("LAST ")[1].split()[0]],
)


@pytest.mark.parametrize("fault", ["lose reply", "cut before", "cut after"])
async def test_a_fault_at_each_commit_point_changes_nothing(idle_stack, model, fault):
    stack, model.script, log = idle_stack, EVERY_PRIMITIVE, idle_stack.folder.path / "log"
    for point in itertools.count(3):
        model.requests.clear()
        log.write_text("")
        async with Relay(stack.redis.port, point, fault) as relay:
            await stack.add_worker(relay.url)
            running = asyncio.create_task(stack.flow(FLOW))
            struck = asyncio.create_task(relay.struck.wait())
            await asyncio.wait([running, struck], return_when=asyncio.FIRST_COMPLETED)
            if struck.done() and fault != "lose reply":
                await stack.kill_workers()
                await stack.add_worker()
            outcome = await running
            await stack.kill_workers()
        lost = len(stack.of_type("model_retry"))
        assert (outcome.result, outcome.actors, outcome.model_calls) == ("pongs=1", 4, 8)
        assert len(model.requests) <= 8 + lost and (lost == 0 or fault != "lose reply")
        interrupted = any(e["is_error"] for e in stack.of_type("tool_result"))
        assert log.read_text() == "x\n" or (interrupted and log.read_text() == "")
        if not struck.done():
            break
    assert point > 15
    print(f"{fault}: {point - 3} commit points")


async def test_a_connection_that_dies_silently_costs_no_lease(idle_stack, model):
    await idle_stack.add_worker(concurrency=0)  # a witness, which would take over
    model.script = counting_tree(1, 2)
    async with Relay(idle_stack.redis.port, 7, "go silent") as relay:
        await idle_stack.add_worker(relay.url)
        outcome = await idle_stack.run("DEPTH 0")
        await idle_stack.stop_workers()
    assert relay.struck.is_set() and (outcome.result, outcome.unconfirmed_usd) == ("leaves=2", 0)


@pytest.mark.timeout(120 + 20 * FAULTS)
def test_the_answer_and_the_bill_are_exact_under_random_faults(cluster, redis, model):
    dice, kinds, runs = random.Random(1), Counter(), 0
    model.script = counting_tree(3, 4, delay=lambda: dice.uniform(0.05, 0.5))
    workers = [cluster.service("worker", "--concurrency", "4") for _ in range(2)]
    task = cluster.task("DEPTH 0", capabilities={"cost_limit": 8})

    def strike(kind):
        if kind == "worker":
            workers.pop(dice.randrange(2)).kill()
            workers.append(cluster.service("worker", "--concurrency", "4"))
        elif kind == "watcher":
            cluster.watcher.kill()
            cluster.watcher = cluster.service("watcher")
        elif kind == "redis":
            redis.kill()
            time.sleep(dice.random())
            redis.start()
        else:
            redis.client.script_flush()

    while kinds.total() < FAULTS:
        model.requests.clear()
        process = cluster.start("run", task, "--json", "--quiet")
        faults = dice.sample(["worker", "worker", "worker", "watcher", "redis", "scripts"], 6)
        for kind, calls in zip(faults, sorted(dice.sample(range(1, 100), 6)), strict=True):
            eventually(lambda calls=calls: len(model.requests) >= calls)
            strike(kind)
            kinds[kind] += 1
        outcome = json.loads(cluster.finish(process))
        assert (outcome["result"], outcome["actors"], outcome["model_calls"]) == (
            "leaves=64",
            85,
            106,
        )
        check_events(events := cluster.all_events(outcome["run_id"]))
        stream = redis.client.xrange(f"agentd:run:{outcome['run_id']}:events")
        assert events == [json.loads(fields["event"]) for _, fields in stream]
        assert len(model.requests) <= 106 + len(of_type(events, "model_retry"))
        known, most = outcome["cost_usd"], outcome["cost_usd"] + outcome["unconfirmed_usd"]
        assert known - 1e-6 <= model.usd <= most + 1e-6 <= 8
        runs += 1
    print(f"{runs} runs: {dict(kinds)}")
