"""Keys that are lost or damaged, and servers that are full or unfit."""

import asyncio
import json
import threading

import pytest

from agentd import AgentdError
from support.invariants import check_events
from support.model import WAIT, Say, by_task, call
from support.processes import RedisServer, eventually, free_port
from support.stack import soon

# ROOT sleeps on a timer with a live child, CHILD, whose call is under way.
DAMAGES = [
    "DEL actor:ROOT",
    "DEL actor:CHILD",
    "SET actor:CHILD x",
    "HSET actor:ROOT spent x",
    "HDEL actor:CHILD state",
    "DEL actor:ROOT:history",
    "DEL actor:CHILD:history",
    "DEL actor:ROOT:settings",
    "DEL actor:ROOT:capabilities",
    "DEL actor:ROOT:behavior",
    "SET actor:ROOT:mailbox x",
    "SET actor:ROOT:settings {",
    "DEL run:RUN",
    "SET run:RUN x",
    "HDEL run:RUN status",
    "HSET run:RUN root x seq x stopped_at x projected_usd x",
    "SET run:RUN:events x",
    "SET run:RUN:timers x",
]
UNNOTICED = ["DEL run:RUN:timers", "DEL run:RUN:setup", "DEL run:RUN:actors"]


async def start_family(stack):
    run = await stack.submit("ROOT")
    client, root = stack.redis.client, f"agentd:actor:{run.root_id}"
    await soon(lambda: client.hget(root, "state") == "sleeping")
    child = client.lindex(f"{root}:children", 0)
    await soon(lambda: client.hget(f"agentd:actor:{child}", "hold_state") == "sent")
    return run, child


def damage(stack, command, run, child):
    """Gives the name of the key."""
    verb, name, *rest = command.split()
    name = name.replace("ROOT", run.root_id).replace("CHILD", child).replace("RUN", run.id)
    stack.redis.client.execute_command(verb, f"agentd:{name}", *rest)
    return f"agentd:{name}"


def hurry_audit(stack, run):
    """As if it had been quiet for five seconds."""
    stack.redis.client.hset(f"agentd:run:{run.id}", "active_at", 1)
    stack.redis.client.zadd("agentd:audits", {run.id: 0})


async def final_event(stack, run):
    client, stream = stack.redis.client, f"agentd:run:{run.id}:events"

    def stop():
        entries = client.xrevrange(stream, count=1) if client.type(stream) == "stream" else []
        return entries and '"run_complete"' in (line := entries[0][1]["event"]) and json.loads(line)

    return await soon(stop)


async def test_a_damaged_key_fails_its_own_run_and_no_other(idle_stack, model):
    stack, gate = idle_stack, threading.Event()
    worker = await stack.add_worker()
    child = call("create", task="CHILD", capabilities={"cost_limit": 0.2})
    model.script = by_task(
        ROOT=[[child, call("wait", timeout=600)], "done"],
        CHILD=[Say("ok", until=gate)],
    )
    healthy, _ = await start_family(stack)
    families = [await start_family(stack) for _ in DAMAGES]
    keys = [damage(stack, each, *family) for each, family in zip(DAMAGES, families, strict=True)]
    gate.set()
    for command, key, (run, _) in zip(DAMAGES, keys, families, strict=True):
        event = await final_event(stack, run)
        assert event["status"] == "failed", command
        assert event["reason"].startswith("damaged: "), (command, event["reason"])
        assert key in event["reason"] or command.endswith("{"), (command, event["reason"])
        assert (await run.result()).status == "failed"
        assert [event async for event in run.events()][-1]["type"] == "run_complete", command
    assert (await stack.outcome(healthy)).result == "done"
    assert not worker.done()
    assert stack.redis.client.xlen("agentd:ready") == 0


async def test_a_loss_that_raises_no_error_is_found_when_the_run_is_quiet(stack, model):
    model.script = by_task(
        ROOT=[[call("create", task="CHILD"), call("wait", timeout=600)]],
        CHILD=[Say("ok", until=threading.Event())],
    )
    healthy, _ = await start_family(stack)
    families = [await start_family(stack) for _ in UNNOTICED]
    keys = [damage(stack, each, *family) for each, family in zip(UNNOTICED, families, strict=True)]
    for run, _ in [(healthy, None), *families]:
        hurry_audit(stack, run)
    for key, (run, _) in zip(keys, families, strict=True):
        outcome = await stack.outcome(run)
        assert outcome.reason == f"damaged: the Redis key {key} is missing"
    assert await healthy.status() == "running"


async def test_a_damaged_run_that_is_paused_can_be_ended(stack, model):
    asks = [call("send", to="human", payload="?"), WAIT]
    model.script = by_task(ROOT=[[call("create", task="CHILD"), WAIT]], CHILD=[asks])
    for command in ("DEL actor:ROOT", "DEL actor:CHILD", "DEL run:RUN", "SET run:RUN:events x"):
        run = await stack.submit("ROOT")
        assert (await stack.outcome(run)).status == "paused"
        child = stack.redis.client.lindex(f"agentd:actor:{run.root_id}:children", 0)
        key = damage(stack, command, run, child)
        with pytest.raises(AgentdError, match="has been ended"):
            await run.cancel()
        assert key in (await final_event(stack, run))["reason"]


async def test_what_all_runs_share_is_rebuilt(idle_stack, model):
    stack, client, gate = idle_stack, idle_stack.redis.client, threading.Event()
    model.script = by_task(
        CALLS=[Say("ok", until=gate)], SLEEPS=[call("wait", timeout=3), "ok"], QUEUES=["ok"]
    )
    worker = await stack.add_worker(concurrency=1)
    sleeps = await stack.submit("SLEEPS")
    await soon(lambda: client.zcard("agentd:timers"))
    calls = await stack.submit("CALLS")
    await soon(lambda: model.asked("CALLS"))
    queues = await stack.submit("QUEUES")
    client.delete("agentd:ready", "agentd:timers", "agentd:workers:info")
    client.set("agentd:workers", "x")
    client.set("agentd:suspects", "x")
    gate.set()
    hurry_audit(stack, queues)
    hurry_audit(stack, sleeps)
    for run in (calls, queues, sleeps):
        assert (await stack.outcome(run)).result == "ok"
    assert not worker.done()


async def test_a_dead_workers_actor_moves_on_though_its_entry_was_trimmed(stack, model):
    model.script = lambda _: "ok" if model.requests else Say("never", delay=600)
    run = await stack.submit()
    await soon(lambda: model.open)
    stack.redis.client.xtrim("agentd:ready", maxlen=0, approximate=False)
    await stack.kill_workers()
    await stack.add_worker()
    hurry_audit(stack, run)
    assert (await stack.outcome(run)).result == "ok"


async def test_an_unexpected_error_in_a_transition_fails_its_run(stack, model):
    model.script = lambda _: Say("never", delay=600)
    run = await stack.submit()
    await soon(lambda: model.open)
    with pytest.raises(AgentdError):
        await stack.connection.post("send_from_human", actor=run.root_id)  # with no payload
    outcome = await asyncio.wait_for(run.result(), 30)
    assert outcome.status == "failed"
    assert outcome.reason.startswith("internal error")
    assert outcome.unconfirmed_usd > 0


def test_a_full_redis_says_so_and_retention_makes_room(cluster, redis, model):
    cluster.service("worker")
    model.script = lambda request: [call("send", to="human", payload="x" * 200_000), WAIT]
    paused = cluster.run(cluster.task(max_tokens=60_000), code=3)
    cluster.watcher.kill()
    redis.client.config_set("maxmemory", 1)
    cluster.agentd("run", "task.md", code=2)
    assert "Redis is full" in cluster.stderr
    assert "Redis is full" in cluster.agentd("doctor", code=2)
    cluster.agentd("cancel", paused["run_id"])
    cluster.service("watcher", env=cluster.env | {"AGENTD_RETENTION": "1s"})
    eventually(lambda: not redis.client.keys(f"*{paused['run_id']}*"))
    eventually(lambda: not list(cluster.path.glob("_/actors/*/*")))
    check_events(cluster.events())
    redis.client.config_set("maxmemory", 0)
    model.script = lambda request: "ok"
    assert cluster.run("task.md")["result"] == "ok"


@pytest.mark.parametrize("has_slots", [False, True])
def test_a_redis_in_cluster_mode_is_refused(folder, tmp_path, has_slots):
    clustered = ("--cluster-enabled", "yes", "--cluster-port", str(free_port()))
    server = RedisServer(tmp_path / "redis", *clustered)
    try:
        if has_slots:
            server.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
            eventually(lambda: "ok" in str(server.client.execute_command("CLUSTER", "INFO")))
        folder.env["AGENTD_REDIS_URL"] = server.url
        folder.agentd("run", folder.task(), code=2)
        assert "cluster mode" in folder.stderr
        assert "cluster mode" in folder.agentd("doctor", code=2)
    finally:
        server.kill()


def test_a_user_without_info_works(folder, redis):
    folder.env["AGENTD_REDIS_URL"] = redis.url_of_a_limited_user()
    folder.service("worker")
    assert folder.agentd("run", folder.task()) == "ok\n"
    assert "may not run INFO" in folder.agentd("doctor")


def test_a_redis_6_on_the_path_is_passed_over(folder):
    folder.write("../old/redis-server", "#!/bin/sh\necho Redis server v=6.2.14 sha=0\n")
    (folder.root / "old/redis-server").chmod(0o755)
    folder.env["PATH"] = f"{folder.root / 'old'}:{folder.env['PATH']}"
    assert folder.run(folder.task())["result"] == "ok"
    assert "stand-in" not in folder.stderr
