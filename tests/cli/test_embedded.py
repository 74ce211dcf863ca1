"""`agentd run` by itself: its private Redis, interrupts, kills and the usual mistakes."""

import json
import os
import random
import shutil
import signal
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

from agentd.actors.events import FORMAT
from support.model import MODEL, WAIT, Say, by_task, call, counting_tree, in_turn
from support.processes import AGENTD, eventually, free_port, processes_naming


def run_id_in(folder):
    return eventually(folder.events)[0]["run_id"]


def test_the_result_alone_goes_to_standard_output_and_no_process_is_left(folder, model):
    model.script = in_turn("the result")
    process = folder.start("run", folder.task(), "typed", stdin=subprocess.PIPE)
    assert folder.finish(process, given="piped") == "the result\n"
    assert "Go.\n\ntyped\n\npiped" in model.requests[0].task
    assert not processes_naming(run_id_in(folder))
    folder.git("init", "-q")
    assert folder.git("status", "--short") == "?? task.md\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_lets_calls_finish_and_spends_no_more(either_mode, model, number):
    folder, gate = either_mode, threading.Event()
    model.script = in_turn(Say(call("glob", pattern="*"), until=gate), "done")
    process = folder.start("run", folder.task(), "--json")
    eventually(lambda: model.open)
    process.send_signal(number)
    while "Letting the calls" not in process.stderr.readline():
        assert process.poll() is None
    gate.set()
    outcome = json.loads(folder.finish(process, 130))
    assert (outcome["status"], outcome["model_calls"], outcome["unconfirmed_usd"]) == (
        "paused",
        1,
        0,
    )
    folder.agentd("watch", code=130)
    assert folder.run(outcome["run_id"], command="resume")["result"] == "done"
    assert len(model.requests) == 2


def test_a_second_interrupt_does_not_wait(folder, model):
    model.script = in_turn(Say("never", delay=600), "done")
    process = folder.start("run", folder.task(), "--json")
    eventually(lambda: model.open)
    process.send_signal(signal.SIGINT)
    while "Letting the calls" not in process.stderr.readline():
        assert process.poll() is None
    process.send_signal(signal.SIGINT)
    unconfirmed = json.loads(folder.finish(process, 130))["unconfirmed_usd"]
    assert folder.run(run_id_in(folder), command="resume")["unconfirmed_usd"] == unconfirmed > 0


@pytest.mark.parametrize("seed", range(3))
def test_a_workflow_killed_at_random_gives_the_same_result_with_no_step_run_twice(
    folder, model, seed
):
    dice = random.Random(seed)
    model.script = lambda r: Say(r.task.split("|")[1], delay=dice.random() / 10)
    folder.write("inner.yaml", "inputs: {n: null}\nsteps: [{name: a, prompt: '|${{ inputs.n }}|'}]")
    steps = """steps:
      - {name: count, shell: "echo once >> log; seq 30"}
      - {name: each, run: inner.yaml, for_each: "${{ steps.count.result }}", with: {n: "${{ item }}"}, max_parallel: 4}"""
    process = folder.start("run", folder.write("f.yaml", steps), "--quiet")
    for calls in sorted(dice.sample(range(1, 22), 2)):
        eventually(lambda calls=calls: len(model.requests) >= calls and folder.events())
        process.kill()
        process.wait()
        process = folder.start("resume", run_id_in(folder), "--json", cwd=folder.root)
    assert json.loads(folder.finish(process))["result"] == [str(n) for n in range(1, 31)]
    events = folder.all_events(run_id_in(folder))
    assert set(Counter(e["actor_id"] for e in events if e["type"] == "model_call").values()) == {1}
    assert len(model.requests) <= 30 + len(folder.events(kind="model_retry"))
    assert (
        len(folder.events(kind="actor_create")) == 62
        and (folder.path / "log").read_text() == "once\n"
    )


def test_a_kill_takes_redis_and_commands_along_and_the_command_is_not_run_again(folder, model):
    mark = f"600.{free_port()}"
    model.script = in_turn(call("bash", command=f"echo once >> log; sleep {mark}"), "done")
    process = folder.start("run", folder.task())
    eventually(lambda: processes_naming(f"sleep\0{mark}"))
    run_id = run_id_in(folder)
    folder.agentd("resume", run_id, code=2)
    assert "running already" in folder.stderr
    process.kill()
    eventually(lambda: not processes_naming(mark) and not processes_naming(run_id))
    assert "interrupted" in folder.agentd("ls")
    folder.agentd("resume", run_id)
    assert (
        "partly run" in model.requests[1].errors[0]
        and (folder.path / "log").read_text() == "once\n"
    )


def test_cancel_works_on_a_live_run_and_on_a_paused_one(folder, model):
    model.script = in_turn(Say("never", delay=600), [call("send", to="human", payload="?"), WAIT])
    process = folder.start("run", folder.task())
    eventually(lambda: model.open)
    folder.agentd("cancel", run_id_in(folder))
    folder.finish(process, 1)
    run_id = folder.run("task.md", code=3)["run_id"]
    folder.agentd("cancel", run_id)
    assert folder.all_events(run_id)[-1]["status"] == "cancelled"


def test_without_redis_server_a_run_still_pauses_resumes_and_shows(folder, model):
    folder.env["PATH"] = str(Path(AGENTD).parent)
    tree = counting_tree(1, 3)
    model.script = lambda r: (
        [call("send", to="human", payload="?"), WAIT] if len(model.requests) == 2 else tree(r)
    )
    run_id = folder.run(folder.task("DEPTH 0"), code=3)["run_id"]
    assert folder.stderr.count("stand-in") == 1
    asker = model.requests[2].identity()
    folder.agentd("send", asker, "go on")
    assert folder.run(run_id, command="resume")["result"] == "leaves=3"
    assert "go on" in folder.agentd("show", asker)
    [keys] = folder.root.glob("state/**/keys.json")
    keys.write_bytes(keys.read_bytes()[100:])
    folder.agentd("continue", run_id, "More.", code=2)
    assert "is damaged" in folder.stderr


@pytest.mark.parametrize("padding", [0, 40_000], ids=["appended", "rewritten"])
def test_without_redis_server_a_power_cut_loses_no_reply(folder, model, padding):
    folder.env["PATH"] = str(Path(AGENTD).parent)
    power_is_back = threading.Event()

    def script(request):
        item = request.task.split("|")[1]
        return Say(f"{item}{' ' * padding}.", until=power_is_back if int(item) >= 20 else None)

    model.script = script
    step = "{name: s, for_each: '${{ range(30) }}', prompt: '|${{ item }}|', max_parallel: 4}"
    process = folder.start("run", folder.write("f.yaml", f"steps: [{step}]"), "--quiet")
    eventually(lambda: len(folder.events(kind="model_call")) == 20 and len(model.requests) == 24)
    run_id = run_id_in(folder)
    process.kill()
    eventually(lambda: not processes_naming(run_id))
    [keys] = folder.root.glob("state/**/keys.json")
    assert ("model_call" in keys.read_text().split("\n")[0]) == bool(padding)
    with keys.open("a") as file:
        file.write('[["HSET", "agentd:ru')

    power_is_back.set()
    outcome = folder.run(run_id, command="resume")
    assert [result.rstrip(" .") for result in outcome["result"]] == [str(n) for n in range(30)]
    assert outcome["model_calls"] == 30
    assert len(model.requests) == 34  # the four that were under way are made again


def test_finished_runs_leave_the_state_folder_and_paused_ones_stay(folder, model):
    model.script = by_task(ASK=[[call("send", to="human", payload="?"), WAIT]], Go=["ok"])
    paused, finished = folder.run(folder.task("ASK"), code=3), folder.run(folder.task())
    folder.env["AGENTD_RETENTION"] = "0"
    latest = folder.run("task.md")
    kept = {path.name for path in (folder.root / "state/agentd/runs").iterdir()}
    assert kept == {paused["run_id"], latest["run_id"]}
    assert "no longer stored" in folder.agentd("show", finished["run_id"])


@pytest.fixture
def paused(folder, model):
    """Starts a run that pauses at a question, which it then answers."""
    model.script = by_task(ASK=[[call("send", to="human", payload="?"), WAIT], "done"])

    def start(*arguments):
        outcome = folder.run(folder.task("ASK"), *arguments, code=3)
        folder.agentd("send", outcome["root_id"], "go on")
        return outcome["run_id"]

    return start


def append_only_file(folder, run_id):
    [file] = (folder.root / "state/agentd/runs" / run_id).glob("appendonlydir/*.incr.aof")
    return file


def test_a_torn_end_is_repaired_and_other_damage_affects_one_run(folder, paused):
    torn, damaged = paused(), paused()
    with append_only_file(folder, torn).open("ab") as file:
        file.write(b"*3\r\n$4\r\nHS" + bytes(4096))
    with append_only_file(folder, damaged).open("r+b") as file:
        file.seek(file.read().index(b"*1\r\n$4\r\nEXEC"))
        file.write(bytes(20))
    for _ in range(2):  # first its Redis file, and then also its origin
        folder.agentd("resume", damaged, code=2)
        assert "is damaged" in folder.stderr
        assert "AGENTD_REDIS_URL" not in folder.stderr
        (folder.root / "state/agentd/runs" / damaged / "run.json").write_text("")
    assert folder.run(torn[:-1], command="resume")["result"] == "done"


def test_a_deleted_workspace_costs_nothing_and_deleted_events_come_back(folder, model, paused):
    folder.env["AGENTD_HOME"] = str(folder.path / "project/_")
    folder.write("project/notes.txt", "")
    run_id = paused("--workspace", "project")
    shutil.rmtree(folder.path / "project/_")
    assert run_id in folder.agentd("ls")
    shutil.rmtree(folder.path / "project")
    folder.agentd("resume", run_id, code=2)
    assert "has gone" in folder.stderr
    assert not (folder.path / "project").exists()
    assert len(model.requests) == 1


def test_what_a_newer_release_stored_is_refused(folder, model):
    run_id = folder.run(folder.task())["run_id"]
    for file in (
        folder.root / f"state/agentd/runs/{run_id}/run.json",
        folder.path / f"_/events/{run_id}.jsonl",
    ):
        file.write_text(file.read_text().replace(f'"format":{FORMAT}', '"format":999'))
    for command in ("resume", "watch"):
        folder.agentd(command, run_id, code=2)
        assert "newer agentd" in folder.stderr


@pytest.mark.skipif(os.getuid() != 0, reason="only root can mount a small disk")
def test_a_full_disk_stops_the_run_with_its_cause_and_loses_nothing(folder, model):
    disk = folder.root / "state"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=300k", "none", disk], check=True)
    try:
        folder.write("page.txt", ("x" * 99 + "\n") * 300)
        model.script = by_task(Go=[call("read", path="page.txt")] * 15 + ["done"])
        folder.agentd("run", folder.task(), code=2)
        assert "full?" in folder.stderr
        subprocess.run(["mount", "-o", "remount,size=30m", disk], check=True)
        run_id = folder.stderr.split()[-1]
        assert folder.run(run_id, command="resume")["model_calls"] == 16
    finally:
        subprocess.run(["umount", "-l", disk], check=True)


@pytest.mark.parametrize(
    ("arguments", "variables", "said"),
    [
        (["run", "gone.md"], {}, "gone.md:1: the file cannot be read"),
        (["run", "task.md"], {"ANTHROPIC_API_KEY": ""}, "ANTHROPIC_API_KEY is not set"),
        (["run", "task.md", "--cost-limit", "lots"], {}, "--cost-limit"),
        (["run", "task.md", "--model", "gpt-9"], {}, "no known price"),
        (["run", "task.md", "--detach"], {}, "needs a cluster"),
        (["run", "task.md", "--workspace", "gone"], {}, "gone"),
        (["run", "task.md"], {"AGENTD_RETENTION": "soon"}, "AGENTD_RETENTION"),
        (["run", "task.md"], {"AGENTD_HOME": "task.md"}, "AGENTD_HOME"),
        (["run", "task.md"], {"AGENTD_REDIS_URL": "localhost"}, "not a Redis URL"),
        (["ls"], {"AGENTD_REDIS_URL": "redis://:hush@127.0.0.1:1"}, "Redis at redis://127.0.0.1:1"),
        (["worker"], {}, "AGENTD_REDIS_URL"),
        (["resume", "../x"], {}, "No run or actor"),
    ],
)
def test_a_mistake_exits_2_with_the_fix_before_anything_is_spent(
    folder, model, arguments, variables, said
):
    folder.task()
    folder.env |= variables
    folder.agentd(*arguments, code=2)
    assert said in folder.stderr and "hush" not in folder.stderr and not model.requests


def test_a_pipe_that_nobody_reads_does_not_stop_the_run(folder, model):
    steps = json.dumps(
        {"steps": [{"name": f"s{n}", "needs": [], "prompt": "x" * 200} for n in range(400)]}
    )
    process = folder.start("run", folder.write("f.yaml", steps), "--cost-limit", "99")
    eventually(lambda: folder.events(kind="run_complete"))
    folder.finish(process)
    assert len(folder.stderr) > 100_000


def test_each_of_many_like_actors_has_its_own_behavior_on_disk_until_the_run_goes(folder, model):
    def script(request):
        changes = "CHANGE" in request.task and not request.step
        return Say(call("become", prompt="Changed.", now=True), 0.5) if changes else "ok"

    model.script = script
    step = {"name": "s", "for_each": ["CHANGE", *"abcdefghijklmnopqrs"], "prompt": "${{ item }}"}
    flow = folder.write("flow.yaml", json.dumps({"model": MODEL, "steps": [step]}))
    run_id = folder.run(flow)["run_id"]
    actors = [event["actor_id"] for event in folder.events(kind="actor_create")[1:]]
    prompts = [json.loads(folder.read(f"_/actors/{a}/behavior.json"))["prompt"] for a in actors]
    assert prompts == ["Changed.", *[""] * 19]
    assert (folder.path / "_/actors" / actors[1]).is_symlink()
    folder.agentd("rm", run_id)
    assert [path.name for path in (folder.path / "_/actors").iterdir()] == [".gitignore"]
