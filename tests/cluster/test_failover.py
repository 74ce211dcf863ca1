"""A replica takes the primary's place, with or without its last writes."""

import asyncio
import json
import threading

from support.invariants import check_events
from support.model import Say, call
from support.processes import eventually
from support.replica import Replica
from support.stack import soon


def test_run_watch_and_the_file_end_as_the_run_did_after_events_were_taken_back(
    cluster, redis, model, tmp_path
):
    promoted = threading.Event()
    model.script = lambda request: (
        "done" if promoted.is_set() else Say(call("glob", pattern=f"{request.step}*"), delay=0.02)
    )
    with Replica(redis, tmp_path) as replica:
        cluster.service("worker")
        running = cluster.start("run", cluster.task(max_iterations=10_000), "--json", "--quiet")
        eventually(lambda: len(model.requests) > 3)
        replica.kill()
        kept = len(model.requests)
        watching = cluster.start("watch", "--json")
        seen = 0
        while seen < kept + 10:
            seen += '"model_call"' in watching.stdout.readline()
        eventually(lambda: len(cluster.events(kind="model_call")) > kept + 10)
        replica.promote()
        promoted.set()
        outcome = json.loads(cluster.finish(running))
    stream = redis.client.xrange(f"agentd:run:{outcome['run_id']}:events")
    events = [json.loads(fields["event"]) for _, fields in stream]
    assert (outcome["status"], outcome["result"]) == ("completed", "done")
    assert outcome["model_calls"] < len(model.requests) - 5
    assert json.loads(cluster.finish(watching).splitlines()[-1]) == events[-1]
    assert cluster.all_events(outcome["run_id"]) == events
    check_events(events)


async def test_calls_that_queue_for_money_go_on_when_a_failover_frees_the_holds(
    stack, model, tmp_path
):
    gate = threading.Event()
    model.script = lambda _: Say("ok", until=gate)
    flow = "steps: [{name: s, for_each: [1, 2], prompt: x, tools: [], max_tokens: 1024}]"
    with Replica(stack.redis, tmp_path) as replica:
        running = asyncio.create_task(stack.flow(flow, cost_limit=0.045))
        await soon(lambda: model.open and _events_with(stack, '"money"'))
        await _fall_behind(stack, replica)
        replica.promote()
        gate.set()
        outcome = await running
    assert outcome.result == ["ok", "ok"]
    assert outcome.unconfirmed_usd > 0


def _events_with(stack, word):
    entries = stack.redis.client.xrange(f"agentd:run:{stack.last.id}:events")
    return [fields for _, fields in entries if word in fields["event"]]


async def _fall_behind(stack, replica):
    """Returns once the replica has missed a heartbeat."""
    client = stack.redis.client
    client.set("in-step", 1)
    client.wait(1, 0)
    replica.kill()
    beats = client.zrange("agentd:workers", 0, -1, withscores=True)
    await soon(lambda: client.zrange("agentd:workers", 0, -1, withscores=True) != beats)


async def test_no_call_is_sent_until_a_listed_replica_has_its_hold(stack, model, tmp_path):
    client = stack.redis.client
    with Replica(stack.redis, tmp_path) as replica:
        replica.freeze()
        run = await stack.submit()
        await soon(lambda: client.hget(f"agentd:actor:{run.root_id}", "hold_state") == "sent")
        [(worker, beat)] = client.zrange("agentd:workers", 0, -1, withscores=True)
        await soon(lambda: client.zscore("agentd:workers", worker) > beat + 1500)
        assert not model.requests
        replica.thaw()
        assert (await stack.outcome(run)).result == "ok"
        replica.freeze()
        run = await stack.submit()
        await soon(lambda: client.hget(f"agentd:actor:{run.root_id}", "hold_state") == "sent")
    assert (await stack.outcome(run)).result == "ok"  # with none listed, it has gone on


async def test_a_command_does_not_run_twice_across_a_failover(stack, model, tmp_path):
    gate, log = threading.Event(), stack.folder.path / "log"
    command = call("bash", command="echo x >> log")
    model.script = lambda request: "done" if request.step else Say(command, until=gate)
    with Replica(stack.redis, tmp_path, required=True) as replica:
        stack.last = run = await stack.submit()
        await soon(lambda: model.open)
        replica.freeze()
        gate.set()
        await soon(lambda: _events_with(stack, "tool_call"))
        await asyncio.sleep(1)  # in which it would have run
        replica.promote()
        outcome = await stack.outcome(run)
    assert log.read_text() == "x\n"
    assert model.usd <= outcome.cost_usd + outcome.unconfirmed_usd
