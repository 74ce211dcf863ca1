"""Queues for a command slot, for money and for a runner: waiting in one is not starting."""

import asyncio
import threading

from agentd.tools.toolbox import MOST_COMMANDS
from support.model import Say, call, in_turn
from support.processes import eventually
from support.stack import soon

HOLDS_A_SLOT = "echo x >> began-$I; until [ -e go ]; do sleep 0.2; done"


def commands(count):
    return f"""steps:
  - name: s
    for_each: ${{{{ range({count}) }}}}
    max_parallel: {count}
    on_failure: continue
    env: {{I: "${{{{ item }}}}"}}
    shell: {HOLDS_A_SLOT}"""


def began(stack):
    return [file.read_text() for file in stack.folder.path.glob("began-*")]


async def fill_the_slots(stack, count):
    running = asyncio.create_task(stack.flow(commands(count)))
    await soon(lambda: len(began(stack)) == MOST_COMMANDS, 100)
    return running


def has_event(stack, run, words):
    entries = stack.redis.client.xrange(f"agentd:run:{run.id}:events")
    return any(words in fields["event"] for _, fields in entries)


async def test_a_crash_fails_only_the_commands_that_ran(stack):
    running = await fill_the_slots(stack, MOST_COMMANDS + 3)
    await stack.kill_workers()
    stack.folder.write("go", "")
    await stack.add_worker()
    results = (await running).result
    assert sum(isinstance(result, dict) for result in results) == MOST_COMMANDS
    assert began(stack) == ["x\n"] * (MOST_COMMANDS + 3)


async def test_a_command_in_the_queue_neither_times_out_nor_holds_up_an_interrupt(stack):
    running = await fill_the_slots(stack, MOST_COMMANDS)
    late = asyncio.create_task(stack.flow("steps: [{name: s, shell: touch late, timeout: 60}]"))
    first = stack.last
    await soon(lambda: stack.last is not first and has_event(stack, stack.last, '"slot"'))
    assert not stack.redis.client.exists(f"agentd:run:{stack.last.id}:timers")
    await stack.last.interrupt()
    assert (await late).reason == "interrupted"
    stack.folder.write("go", "")
    await running
    assert not (stack.folder.path / "late").exists()
    await stack.last.resume()
    assert (await stack.outcome(stack.last)).status == "completed"


async def test_an_items_timeout_starts_with_its_first_call(stack, model):
    gate = threading.Event()
    stack.folder.write("inner.yaml", "steps: [{name: i, prompt: NEVER, tools: []}]")
    model.script = lambda request: Say(
        "ok", until=gate if "SLOW" in request.task else threading.Event()
    )
    flow = """max_tokens: 1024
steps:
  - {name: slow, prompt: SLOW, tools: []}
  - {name: nested, run: inner.yaml, needs: [], timeout: 0.5, on_failure: continue}"""
    running = asyncio.create_task(stack.flow(flow, cost_limit=0.04))
    await soon(lambda: model.open and has_event(stack, stack.last, '"money"'))
    await asyncio.sleep(1)
    assert not has_event(stack, stack.last, "actor_complete")
    gate.set()
    await running
    assert [e["reason"] for e in stack.of_type("actor_complete") if e["status"] == "failed"] == [
        "timeout"
    ]
    assert model.asked("NEVER")


def test_a_call_waits_for_a_busy_runner_and_an_interrupt_keeps_it_from_starting(
    cluster, redis, model
):
    cluster.service("worker")
    cluster.service("runner", "--toolchain", "c", "--concurrency", "1")
    model.script = in_turn(
        call("bash", command=HOLDS_A_SLOT), call("bash", command="touch late"), "ok"
    )
    cluster.agentd("run", cluster.task(toolchain="c"), "--detach")
    eventually((cluster.path / "began-").exists)
    second = cluster.start("run", "task.md", "--json")

    def waits():
        return [e for e in cluster.events(kind="actor_wait") if e["run_id"] != first]

    first = eventually(cluster.events)[0]["run_id"]
    [wait] = eventually(waits)
    run_id, actor_id = wait["run_id"], wait["actor_id"]
    redis.client.hincrby(f"agentd:actor:{actor_id}:call", "deadline", -60_000)  # a minute later
    redis.client.zincrby(f"agentd:run:{run_id}:timers", -60_000, f"alarm {actor_id}")
    redis.client.zadd("agentd:timers", {run_id: 0})
    eventually(lambda: len(waits()) == 2)
    second.terminate()
    cluster.finish(second, code=130)
    cluster.write("go", "")
    eventually(lambda: redis.client.hget(f"agentd:actor:{actor_id}", "state") == "ready")
    assert not (cluster.path / "late").exists()
    cluster.run(run_id, command="resume")
    assert (cluster.path / "late").exists()
    assert not model.requests[-1].errors
