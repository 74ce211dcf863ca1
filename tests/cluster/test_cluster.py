"""Services, and what they ride out."""

import asyncio
import json
import signal
import threading
import time
import urllib.request
from collections import Counter

import pytest

from agentd import AgentdError, Client
from agentd.store import commands
from agentd_watcher.mirror import Mirror
from support.invariants import check_events
from support.model import Say, call, counting_tree, in_turn
from support.processes import RedisServer, eventually, free_port, processes_naming
from support.stack import soon

RICH = {"cost_limit": 1000, "depth_limit": 5}


def test_a_frozen_workers_actors_move_on_and_it_changes_nothing_when_it_wakes(cluster, model):
    gate, tree = threading.Event(), counting_tree(1, 3)
    model.script = lambda r: tree(r) if model.requests else Say(tree(r).content, until=gate)
    frozen = cluster.service("worker")
    process = cluster.start("run", cluster.task("DEPTH 0"), "--json")
    eventually(lambda: model.open)
    frozen.send_signal(signal.SIGSTOP)
    gate.set()
    cluster.service("worker")
    eventually(lambda: model.asked("DEPTH 1"))
    frozen.send_signal(signal.SIGCONT)
    outcome = json.loads(cluster.finish(process))
    assert (outcome["result"], outcome["actors"]) == ("leaves=3", 4) and outcome[
        "unconfirmed_usd"
    ] > 0
    check_events(cluster.all_events(outcome["run_id"]))


async def test_a_slow_call_and_a_redis_that_was_away_cost_a_healthy_worker_no_lease(stack, model):
    await stack.add_worker()
    gate = threading.Event()
    model.script = in_turn(Say("slow", until=gate))
    run = await stack.submit()
    await soon(lambda: model.open)
    stack.redis.kill()
    await asyncio.sleep(6)
    stack.redis.start()
    await asyncio.sleep(6)
    gate.set()
    assert (await stack.outcome(run)).unconfirmed_usd == 0 and len(model.requests) == 1


def test_on_sigterm_a_worker_finishes_its_calls_and_hands_its_actors_on(cluster, model):
    gate, port = threading.Event(), free_port()
    model.script = in_turn(Say(call("glob", pattern="*"), until=gate), "done")
    leaving, log = cluster.service("worker", "--health-port", str(port)), cluster.log
    process = cluster.start("run", cluster.task(), "--json")
    eventually(lambda: model.open)
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}").status == 200
    leaving.terminate()
    eventually(lambda: "stopping" in log.read_text())
    gate.set()
    assert leaving.wait(30) == 0 and len(model.requests) == 1
    assert [json.loads(line)["event"] for line in log.read_text().splitlines()] == [
        "started",
        "stopping",
    ]
    cluster.service("worker")
    assert json.loads(cluster.finish(process))["unconfirmed_usd"] == 0 and len(model.requests) == 2


async def test_a_worker_holds_a_thousand_calls_on_a_few_connections(idle_stack, model):
    await idle_stack.add_worker(concurrency=1000)
    gate = threading.Event()
    model.script = in_turn(Say("ok", until=gate))
    flow = "steps: [{name: s, for_each: '${{ range(1000) }}', max_parallel: 1000, prompt: x, tools: []}]"
    running = asyncio.create_task(idle_stack.flow(flow, cost_limit=1000))
    await soon(lambda: model.open == 1000, 100)
    assert idle_stack.redis.client.info()["connected_clients"] < 20
    gate.set()
    assert (await running).model_calls == 1000


async def test_a_deep_tree_finishes_on_one_slot_and_runs_take_turns(idle_stack, model):
    tree = counting_tree(4, 4)
    model.script = lambda request: tree(request) if "DEPTH" in request.task else "small"
    await idle_stack.add_worker(concurrency=1)
    large = await idle_stack.submit("DEPTH 0", capabilities=RICH)
    await soon(lambda: len(model.requests) > 85)
    await idle_stack.run("SMALL")
    assert (await idle_stack.outcome(large)).result == "leaves=256" and model.most_open == 1
    assert model.requests.index(model.asked("SMALL")[0]) < 300


async def test_cancel_reaches_every_descendant_while_they_are_being_created(stack, model):
    model.script = counting_tree(5, 4)
    run = await stack.submit("DEPTH 0", capabilities=RICH)
    await soon(lambda: len(model.requests) > 30)
    await run.cancel()
    assert (await stack.outcome(run)).status == "cancelled"
    assert stack.redis.client.xlen("agentd:ready") == 0


async def test_an_actor_that_kills_its_workers_runs_alone_and_then_fails(stack, model):
    model.script = lambda request: Say("never", delay=600) if "POISON" in request.task else "fine"
    run = await stack.submit("POISON")
    for death in range(1, 6):
        await soon(lambda death=death: len(model.asked("POISON")) == death)
        bystander = await stack.submit() if death == 4 else None
        assert stack.redis.client.xlen("agentd:suspects") == (death > 3)
        if bystander:
            await asyncio.sleep(0.5)
            assert not model.asked("Go.")
        await stack.kill_workers()
        await stack.add_worker()
    assert "keep dying" in (await stack.outcome(run)).reason
    await soon(lambda: model.asked("Go."))


async def test_after_retention_redis_holds_as_many_keys_as_before(stack, model):
    mirror = Mirror(stack.connection, stack.folder.path / "_")
    model.script = counting_tree(1, 2)
    await stack.run("DEPTH 1")  # what the first run leaves is not kept for each run
    await mirror.catch_up()
    await commands.purge(stack.connection, 0)
    before = set(stack.redis.client.keys())
    started = [await stack.submit("DEPTH 0", timeout=600) for _ in range(200)]
    assert {(await run.result()).result for run in started} == {"leaves=2"}
    await commands.purge(stack.connection, 0)
    assert stack.redis.client.zcard("agentd:runs") == 200  # none has been mirrored yet
    await mirror.catch_up()
    await commands.purge(stack.connection, 0)
    assert set(stack.redis.client.keys()) == before
    assert Counter(e["type"] for e in stack.folder.events())["run_complete"] == 201


def test_the_watcher_goes_on_from_a_torn_file(cluster, redis, model):
    cluster.service("worker")
    model.script = in_turn([call("send", to="human", payload="?"), call("wait")], "done")
    outcome = cluster.run(cluster.task(), code=3)
    eventually(lambda: cluster.events(kind="run_pause"))
    cluster.watcher.kill()
    file = cluster.path / f"_/events/{outcome['run_id']}.jsonl"
    file.write_bytes(file.read_bytes()[:-300])
    cluster.agentd("send", outcome["root_id"], "yes")
    cluster.service("watcher")
    stream = cluster.all_events(outcome["run_id"]) and redis.client.xrange(
        f"agentd:run:{outcome['run_id']}:events"
    )
    assert cluster.events() == [json.loads(fields["event"]) for _, fields in stream]
    eventually(lambda: f"{outcome['run_id']} completed" in cluster.log.read_text())


def test_run_and_doctor_say_when_no_worker_is_alive(cluster):
    process = cluster.start("run", cluster.task())
    while "No worker is alive" not in process.stderr.readline():
        assert process.poll() is None
    assert "No worker" in cluster.agentd("doctor", code=2)
    cluster.service("worker")
    assert cluster.finish(process) == "ok\n"
    assert "FAIL" not in cluster.agentd("doctor")


def test_a_redis_that_may_evict_is_refused_and_one_without_config_works(folder, tmp_path):
    for options, code in (
        (["--maxmemory-policy", "allkeys-lru"], 2),
        (["--rename-command", "CONFIG", ""], 0),
    ):
        server = RedisServer(tmp_path / f"redis-{code}", *options)
        try:
            folder.env["AGENTD_REDIS_URL"] = server.url
            worker = folder.service("worker")
            folder.agentd("run", folder.task(), code=code)
            assert code == 0 or ("noeviction" in folder.stderr and worker.wait(30) == 2)
        finally:
            server.kill()


async def test_a_newer_format_is_refused(idle_stack):
    idle_stack.redis.client.set("agentd:format", 999)
    with pytest.raises(AgentdError, match="newer agentd"):
        await idle_stack.submit()
    with pytest.raises(AgentdError, match="newer agentd"):
        async with Client.connect(idle_stack.redis.url):
            pass


def test_a_toolchains_tools_run_on_its_runner_which_cancel_and_a_kill_reach(cluster, model):
    mark = f"600.{free_port()}"
    cluster.write("../there/where", "on the runner")
    env = {**cluster.env, "AGENTD_WORKSPACE": str(cluster.root / "there"), "ANTHROPIC_API_KEY": ""}
    cluster.service("worker")
    runner = cluster.service("runner", "--toolchain", "c", env=env)
    task, sleep = cluster.task(toolchain="c"), call("bash", command=f"sleep {mark}")
    model.script = in_turn(call("read", path="where"), sleep, sleep, "done")
    run_id = cluster.agentd("run", task, "--detach").strip()
    eventually(lambda: processes_naming(f"sleep\0{mark}"))
    assert "on the runner" in model.requests[1].latest
    cluster.agentd("cancel", run_id)
    eventually(lambda: not processes_naming(f"sleep\0{mark}"))
    process = cluster.start("run", task)
    eventually(lambda: processes_naming(f"sleep\0{mark}"))
    runner.kill()
    assert cluster.finish(process) == "done\n" and "partly run" in model.requests[-1].errors[0]
    assert not processes_naming(f"sleep\0{mark}")


async def test_a_call_that_no_runner_takes_is_a_tool_error(stack, model):
    model.script = in_turn(call("glob", pattern="*"), "done")
    run = await stack.submit(toolchain="nowhere")
    actor, client = f"agentd:actor:{run.root_id}", stack.redis.client
    await soon(lambda: client.hget(actor, "waiting_for") == "runner")
    client.hincrby(f"{actor}:call", "deadline", -60_000)  # as if the minute had passed
    client.zincrby(f"agentd:run:{run.id}:timers", -60_000, f"alarm {run.root_id}")
    client.zadd("agentd:timers", {run.id: 0})
    await stack.outcome(run)
    assert "--toolchain nowhere" in model.requests[1].errors[0]


def test_a_runners_command_outlasts_a_redis_that_was_away(cluster, redis, model):
    cluster.service("worker")
    runner = cluster.service("runner", "--toolchain", "c")
    model.script = in_turn(
        call("bash", command="touch began; until [ -e go ]; do sleep 0.1; done"), "done"
    )
    process = cluster.start("run", cluster.task(toolchain="c"))
    eventually((cluster.path / "began").exists)
    eventually(lambda: cluster.events(kind="actor_wait"))
    runner.send_signal(signal.SIGSTOP)  # so that the worker is back first
    redis.kill()
    time.sleep(8.5)
    waits = len(cluster.events(kind="actor_wait"))
    redis.start()
    eventually(lambda: len(cluster.events(kind="actor_wait")) > waits)
    runner.send_signal(signal.SIGCONT)
    cluster.write("go", "")
    cluster.finish(process)
    assert model.requests[1].errors == []
