"""Talking to a run: questions, urgent messages, approvals and follow-ups."""

import re
import threading

import pytest

from agentd import AgentdError
from support.model import MODEL, THOUGHT, WAIT, Say, bash, by_task, call, in_turn
from support.processes import eventually
from support.stack import soon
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


@pytest.mark.parametrize(("options", "result"), [([], "heard"), (["--later"], "deaf\n\nheard")])
def test_send_joins_the_turn_unless_it_is_for_later(folder, model, options, result):
    sent = threading.Event()
    first = Say([THOUGHT, call("glob", pattern="*")], until=sent)
    model.script = by_task(Go=[first, lambda r: "heard" if "STOP" in r.latest else "deaf"])
    process = folder.start("run", "-p", "Go.", "--model", MODEL, "--quiet")
    eventually(lambda: model.requests and folder.events())
    folder.agentd("send", model.requests[0].identity(), "STOP", *options)
    sent.set()
    assert folder.finish(process).strip() == result


async def test_an_urgent_message_waits_for_a_new_behavior(stack, model):
    sent = threading.Event()
    model.script = in_turn(Say(call("become", prompt="NEW"), until=sent), "-", "done")
    run = await stack.submit()
    await soon(lambda: model.requests)
    await run.send("STOP", urgent=True)
    sent.set()
    await stack.outcome(run)
    assert ["STOP" in request.heard for request in model.requests] == [False, False, True]


@pytest.mark.parametrize("closing", ["BUSY", ["BUSY", WAIT]])
async def test_closing_text_that_is_no_answer_reaches_a_person_who_spoke(stack, model, closing):
    replied = threading.Event()
    model.script = by_task(
        ROOT=[["UNASKED", call("create", task="CHILD"), WAIT], closing, "7"],
        CHILD=[Say("ok", until=replied)],
    )
    run = await stack.submit("ROOT", output_schema={"type": "integer"})
    await soon(lambda: model.asked("CHILD"))
    await run.send("Status?")
    async for event in run.events():
        if event.get("is_reply"):
            replied.set()
    assert (await stack.outcome(run)).result == 7
    assert [e["payload"] for e in stack.events if "payload" in e] == ["BUSY"]


async def test_a_reply_to_a_person_is_no_question(stack, model):
    model.script = in_turn(ASK, ["Teal, then?", WAIT], "done")
    await stack.run()
    await stack.last.send("teal")
    assert (await stack.outcome(stack.last)).result == "done"
    assert "drained" in model.requests[-1].latest


def test_always_covers_one_tool_for_every_actor_and_each_decision_is_an_event(folder, model):
    def write(request):
        return call("write", path=f"{request.identity()}-{request.step}", content="x")

    model.script = by_task(
        ROOT=[[call("create", task="CHILD")] * 2 + [WAIT], bash("true"), "done"],
        CHILD=[call("write", path="no content"), write, write, "ok"],
    )
    run_id = folder.run(folder.task("ROOT", approve=["write", "bash"]), code=3)["run_id"]
    folder.env["LOGNAME"] = "ada"
    folder.agentd("approve", model.asked("CHILD")[0].identity(), "--always", "--reason", "safe")
    assert folder.run(run_id, command="resume", code=3)["reason"] == "approval"
    assert len(list(folder.path.glob("actor-*"))) == 4
    decisions = folder.events(kind="tool_decision")
    assert [(e["tool"], e["by"], e["reason"]) for e in decisions] == [("write", "ada", "safe")] * 4


def test_a_finished_run_is_continued_and_forked(either_mode, model):
    folder, model.script = either_mode, lambda request: [THOUGHT, f"answer {request.step}"]
    first = folder.run(folder.task("FIRST", tools=["read"], system_prompt="MANNER"))
    left = folder.run(first["run_id"], "LEFT", command="continue")
    folder.run(first["run_id"], "RIGHT", "--cost-limit", "2", command="continue")
    assert folder.run(left["run_id"], "ON", command="continue")["result"] == "answer 2"
    heard = [re.findall("FIRST|LEFT|RIGHT|ON", request.heard) for request in model.requests]
    assert heard[2:] == [["FIRST", "RIGHT"], ["FIRST", "LEFT", "ON"]]
    assert "Budget left: $2.00" in model.requests[2].latest
    assert "Budget left: $5.00" in model.requests[3].latest
    assert (model.requests[3].tools, "MANNER" in model.requests[3].system) == ({"read"}, True)


async def test_only_a_finished_agent_is_continued_also_one_stopped_in_a_call(stack, model):
    model.script = in_turn(bash("true"), "went on")
    await stack.flow("approve: [bash]\nsteps: [{name: a, prompt: STEP}]")
    flow, step = stack.last, model.requests[0].identity()
    with pytest.raises(AgentdError, match="has not finished"):
        await flow.follow_up("More.", actor_id=step)
    await flow.cancel()
    with pytest.raises(AgentdError, match="is a workflow"):
        await flow.follow_up("More.")
    outcome = await stack.outcome(await flow.follow_up("More.", actor_id=step))
    assert outcome.result == "went on"
    assert "has no result" in model.requests[1].errors[0]


async def test_a_task_with_placeholders_is_not_filled_in_again_for_a_follow_up(stack, model):
    text = f"---\nmodel: {MODEL}\n---\nIt says !`echo once >> log; echo SO`."
    file = stack.folder.path / stack.folder.write(".claude/commands/say.md", text)
    await stack.outcome(first := await stack.client.submit(file))
    await stack.outcome(await first.follow_up("MORE"))
    assert ("It says SO" in model.requests[1].task, model.requests[1].step) == (True, 1)
    assert "MORE" in model.requests[1].latest


def test_run_wants_either_a_file_or_a_task(folder):
    for arguments in ([], ["-p", " "], [folder.task(), "-p", "Go."]):
        folder.agentd("run", *arguments, code=2)
