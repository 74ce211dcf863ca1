"""Faults of the API and of the way to it: what they cost, and who waits for how long."""

import asyncio
import re
import threading
import time
from email.utils import formatdate

import pytest

from support.model import WAIT, Error, Say, by_task, call, in_turn
from support.processes import free_port
from support.stack import soon

DROP = Say("x", breaks="drop")


def fan_out(size, **keys):
    more = "".join(f", {key}: {value}" for key, value in keys.items())
    return f"steps: [{{name: s, for_each: {list(range(size))}, prompt: 'N${{{{ item }}}}.'{more}}}]"


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (Error(401, "invalid x-api-key"), "Check ANTHROPIC_API_KEY"),
        (Error(400, "Your credit balance is too low"), "credit balance"),
        (Error(429, "You have reached your spend limit"), "spend limit"),
        (Error(400, "Disabled.", code="organization_on_hold"), "Disabled."),
        (Error(400, "No key.", code="cmek_key_disabled"), "No key."),
        (Error(404, "<html><title>404 Not Found</title></html>"), "404 Not Found. Check ANTHROPIC"),
        (Error(404, "Cannot POST /model/v1/messages"), "Check ANTHROPIC_BASE_URL"),
        (Error(200, "<html>Sign in</html>"), "sent a web page"),
        (Error(500, "for good", headers={"x-should-retry": "false"}), "for good"),
        (Error(429, "tomorrow", retry_after=86_400), "tomorrow"),
    ],
)
async def test_a_fault_that_a_person_can_cure_pauses_the_run_and_names_the_cause(
    stack, model, error, cause
):
    model.script = in_turn(error, "fine")
    outcome = await stack.run()
    assert (outcome.status, outcome.unconfirmed_usd) == ("paused", 0)
    assert cause in outcome.reason
    await stack.last.resume()
    assert (await stack.outcome(stack.last)).result == "fine"


async def test_a_request_that_can_never_work_fails_the_actor(stack, model):
    model.script = in_turn(Error(404, "no such model", headers={"request-id": "req_9"}))
    outcome = await stack.run()
    assert (outcome.status, outcome.unconfirmed_usd) == ("failed", 0)
    assert "no such model" in outcome.reason
    assert stack.of_type("model_retry")[0]["request_id"] == "req_9"


async def test_passing_faults_are_retried_until_the_patience_ends(stack, model, monkeypatch):
    monkeypatch.setenv("AGENTD_API_PATIENCE", "1s")
    model.script = in_turn(Error(500, "broken", retry_after=0.01))
    assert (await stack.run()).reason == "api: 500 broken"
    assert model.errors[-1].arrived - model.errors[0].arrived > 0.5
    assert re.match(r"\(until \d\d:\d\d UTC\) 500", stack.of_type("actor_wait")[0]["detail"])
    model.script = in_turn(Error(500, retry_after=0.01), "fine")
    await stack.last.resume()
    assert (await stack.outcome(stack.last)).result == "fine"


@pytest.mark.parametrize("form", ["milliseconds", "date", "seconds"])
async def test_the_delay_that_a_gateway_asks_for_is_kept_until_resume_ends_it(stack, model, form):
    headers = {
        "milliseconds": {"retry-after-ms": "600000", "retry-after": "1"},
        "date": {"retry-after": formatdate(time.time() + 600, usegmt=True)},
        "seconds": {"retry-after": "600"},
    }
    model.script = in_turn(Error(429, headers=headers[form]), "fine")
    run = await stack.submit()
    async for event in run.events():
        if event["type"] == "model_retry":
            break
    assert 560_000 < event["delay_ms"] <= 600_000
    await run.resume()
    assert (await stack.outcome(run)).result == "fine"


async def test_a_gateway_can_ask_for_a_retry_of_any_status(stack, model):
    model.script = in_turn(Error(400, retry_after=0.01, headers={"x-should-retry": "true"}), "fine")
    assert (await stack.run()).result == "fine"


async def test_a_request_that_was_never_sent_is_free(idle_stack, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{free_port()}")
    await idle_stack.add_worker()
    outcome = await idle_stack.run(timeout=4)
    assert outcome.unconfirmed_usd == 0
    assert "cannot reach" in idle_stack.of_type("model_retry")[0]["reason"]


async def test_a_stream_that_goes_quiet_is_given_up(idle_stack, model, monkeypatch):
    monkeypatch.setenv("AGENTD_IDLE_TIMEOUT", "1s")
    await idle_stack.add_worker()
    model.script = in_turn(Say("x", breaks="silence"), "whole")
    outcome = await idle_stack.run()
    assert outcome.result == "whole" and outcome.unconfirmed_usd > 0


async def test_one_429_holds_back_every_workers_calls_to_that_model(idle_stack, model):
    for _ in range(2):
        await idle_stack.add_worker(concurrency=1)
    model.script = in_turn(Error(429, retry_after=2), "ok")
    first = await idle_stack.submit()
    async for event in first.events():
        if event["type"] == "model_retry":
            break
    await idle_stack.run("OTHER")
    assert model.asked("OTHER")[0].arrived >= model.errors[0].arrived + 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of the SDK's way to send a password
async def test_a_request_that_a_proxy_refuses_is_free(idle_stack, monkeypatch):
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        address = f"http://me:secret@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("https_proxy", address)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"https://127.0.0.1:{free_port()}")
        await idle_stack.add_worker()
        outcome = await idle_stack.run()
    assert outcome.reason == "api: the proxy refused to connect to 127.0.0.1: 403"
    assert outcome.unconfirmed_usd == 0


async def test_a_lost_call_counts_at_its_reported_input_and_all_its_max_tokens(stack, model):
    model.script = in_turn(Error(500), Say("x", breaks="error"), DROP, "whole")
    outcome = await stack.run("word " * 5000)
    lost = model.requests[1]
    output = (32_000 - lost.usage["output_tokens"]) * 15e-6
    counted = [event["unconfirmed_usd"] for event in stack.of_type("model_retry")]
    assert counted == [0, 0, pytest.approx(1.1 * (lost.usd + output))]
    assert outcome.cost_usd == pytest.approx(model.requests[-1].usd)


async def test_a_call_that_is_cancelled_counts_at_its_reported_input_too(stack, model):
    model.script = by_task(FIRST=["ok"], SECOND=[Say("x", until=threading.Event())])
    await stack.run("FIRST")  # so that the second call does not lead others to the cache
    run = await stack.submit("SECOND " * 5000, max_tokens=1000)
    root = f"agentd:actor:{run.root_id}"
    await soon(lambda: 0 < int(stack.redis.client.hget(root, "held") or 0) < 0.07e9)
    await run.cancel()
    assert model.requests[-1].usd < (await stack.outcome(run)).unconfirmed_usd < 0.07


async def test_a_lost_call_does_not_count_against_a_childs_own_limit(stack, model):
    child = call("create", task="CHILD", capabilities={"cost_limit": 0.1})
    replies = in_turn(DROP, "made it")
    model.script = by_task(ROOT=[[child, WAIT], "noted"], CHILD=[replies])
    assert (await stack.run("ROOT")).unconfirmed_usd > 0.07
    assert "made it" in model.requests[-1].latest


async def test_after_connection_faults_one_small_call_goes_while_the_others_hold_nothing(
    stack, model
):
    all_sent, probe_may_end = threading.Event(), threading.Event()
    lost = Say("x", until=all_sent, breaks="drop")
    model.script = in_turn(*[lost] * 6, DROP, Say("ok", until=probe_may_end), "ok")
    flow = asyncio.create_task(stack.flow(fan_out(6), cost_limit=100))
    await soon(lambda: model.open == 6)
    all_sent.set()
    waiters = f"agentd:run:{stack.last.id}:outage"
    await soon(lambda: len(model.requests) == 8 and stack.redis.client.zcard(waiters) == 5)
    assert int(stack.redis.client.hget(f"agentd:actor:{stack.last.root_id}", "held")) < 0.06e9
    probe_may_end.set()
    assert (await flow).result == ["ok"] * 6
    assert [r.body["max_tokens"] for r in model.requests[6:]] == [1024] * 2 + [32_000] * 5


async def test_a_probe_that_is_cut_off_is_asked_for_again_and_the_model_is_not_told(stack, model):
    model.script = in_turn(DROP, Say("long", tokens=3000))
    assert (await stack.run(max_iterations=1)).result == "long"
    assert [r.body["max_tokens"] for r in model.requests] == [32_000, 1024, 32_000]
    assert model.requests[2].body["messages"] == model.requests[0].body["messages"]


async def test_a_child_that_could_not_pay_for_a_cut_off_probes_with_its_whole_call(stack, model):
    child = call("create", task="CHILD", capabilities={"cost_limit": 0.06})
    replies = in_turn(DROP, Say("made it", tokens=2700))
    model.script = by_task(ROOT=[[child, WAIT], "noted"], CHILD=[replies])
    await stack.run("ROOT")
    assert stack.of_type("actor_complete")[0]["status"] == "completed"


async def test_an_outage_that_outlasts_the_patience_pauses_all_who_wait(stack, model, monkeypatch):
    monkeypatch.setenv("AGENTD_API_PATIENCE", "1s")
    model.script = in_turn(DROP)
    outcome = await stack.flow(fan_out(20), cost_limit=100)
    assert outcome.reason == "api: the reply broke off"
    assert sum(r.body["max_tokens"] == 1024 for r in model.requests) <= 4
    model.script = in_turn("ok")
    await stack.last.resume()
    assert (await stack.outcome(stack.last)).result == ["ok"] * 20


async def test_a_request_that_is_always_dropped_holds_up_no_other(stack, model):
    model.script = lambda request: DROP if "N0." in request.task else "ok"
    steps = fan_out(8, max_parallel=2)
    flow = asyncio.create_task(stack.flow(steps, cost_limit=100))
    await soon(lambda: model.asked("N7."))
    assert not flow.done()
    await stack.last.cancel()
    await flow
