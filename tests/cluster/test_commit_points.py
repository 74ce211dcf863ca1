"""A fault at every commit point in turn."""

import asyncio
import itertools

import pytest

from support.model import THOUGHT, WAIT, by_task, call, counting_tree
from support.relay import Relay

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
                relay.heal()  # Redis ignores a killed worker, which then need not wait to give up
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
