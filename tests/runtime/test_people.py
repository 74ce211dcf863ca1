"""Questions and approvals."""

import re

import pytest

from agentd import AgentdError
from support.model import WAIT, by_task, call, in_turn
from support.terminal import Terminal

ASK = [call("send", to="human", payload="Which colour?"), WAIT]


def nested(*steps):
    return by_task(ROOT=[[call("create", task="CHILD"), WAIT], "done"], CHILD=list(steps))


def test_a_question_from_any_depth_pauses_the_run_until_it_is_answered(either_mode, model):
    folder, model.script = either_mode, nested(ASK, "thanks")
    outcome = folder.run(folder.task("ROOT"), code=3)
    assert "Which colour?" in folder.stderr
    folder.agentd("send", re.search(r"agentd send (\S+)", folder.stderr)[1][:-3], "teal")
    assert ("agentd resume" in folder.stderr) == folder.embedded
    assert folder.run(outcome["run_id"], command="resume")["result"] == "done"
    assert "teal" in model.asked("CHILD")[1].latest


def test_approve_and_deny_each_cover_one_call(either_mode, model):
    writes = [call("write", path=name, content="x") for name in "ab"]
    folder, model.script = either_mode, nested(writes, "ok")
    run_id = folder.run(folder.task("ROOT", approve=["Write"]), code=3)["run_id"]
    approve = re.search(r"agentd (approve \S+ --call \w+)", folder.stderr)[1].split()
    folder.agentd(*approve)
    folder.agentd("resume", run_id, code=3)
    folder.agentd(*approve, code=2)
    folder.agentd("deny", approve[1], "--reason", "not that one")
    folder.agentd("resume", run_id)
    assert [(folder.path / name).exists() for name in "ab"] == [True, False]
    assert "not that one" in model.asked("CHILD")[1].errors[0]


def test_at_a_terminal_run_asks(folder, model):
    model.script = nested(ASK, call("bash", command="echo hi\x1b[2J > a\ntrue"), "ok")
    with Terminal(folder, "run", folder.task("ROOT", approve=["bash"])) as terminal:
        terminal.expect("Which colour?")
        terminal.type("teal\n")
        terminal.expect("Allow it?")
        assert "echo hi�[2J > a" in terminal.text
        terminal.type("y\n")
        assert terminal.wait() == 0
    assert "teal" in model.asked("CHILD")[1].latest and (folder.path / "a").exists()


async def test_the_clock_stops_while_the_run_is_paused(stack, model):
    model.script = in_turn(ASK, "in time")
    await stack.run(timeout=5)
    run = f"agentd:run:{stack.last.id}"
    assert stack.redis.client.zcard("agentd:timers") == 0
    deadline = stack.redis.client.zrange(f"{run}:timers", 0, 0, withscores=True)[0]
    stack.redis.client.zincrby(
        f"{run}:timers", -60_000, deadline[0]
    )  # as if all that was a minute ago
    stack.redis.client.hincrby(run, "paused_at", -60_000)
    await stack.last.send("now")
    assert (await stack.outcome(stack.last)).result == "in time"
    with pytest.raises(AgentdError, match="has finished"):
        await stack.last.send("too late")


async def test_a_report_to_a_person_is_no_question_while_results_are_to_come(stack, model):
    model.script = by_task(ROOT=[[call("create", task="CHILD"), *ASK], WAIT, "done"], CHILD=["ok"])
    assert (await stack.run("ROOT")).result == "done"
