"""Whatever happens to isolated writers, each one's work lands exactly once or can be printed."""

import json
import os
import random
import re
import shutil
import signal
import time
from collections import Counter

import pytest

from support.model import MODEL, Say, bash, in_turn
from support.processes import eventually

WRITERS = 10
MANY = 1500


def flow(folder, **step):
    return folder.write("flow.yaml", json.dumps({"model": MODEL, "steps": [{"name": "s", **step}]}))


def kill(process):
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def writer(plans):
    """A model that goes by what it was last told, since a kill may have cut its command short."""

    def script(request):
        name = re.search(r"w_\d+", request.task)[0]
        log, fault, delay = plans[name]
        work = f"grep -qx {name} {log} || echo {name} >> {log}; echo {name} > own/{name}"
        work += f"; sed -i -E '/^(<{{7}}|={{7}}|>{{7}})/d' {log}; rm -f broken-{name}"
        if fault == "for good" or (fault == "once" and "verify: " not in request.heard):
            work += f"; touch broken-{name}"
        return Say("done" if "WORKED" in request.latest else bash(f"{work}; echo WORKED"), delay)

    return script


@pytest.mark.usefixtures("either_kind_of_copy")
@pytest.mark.parametrize("seed", range(int(os.environ.get("AGENTD_MERGE_SEEDS", "2"))))
def test_random_writers_with_conflicts_failing_checks_cancels_and_kills(folder, model, seed):
    dice, logs = random.Random(seed), ["log-a", "log-b", "log-c"]
    folder.repository(dict.fromkeys([*logs, "own/.keep"], ""))
    faults = ["for good", "once", "once", *[None] * (WRITERS - 3)]
    plans = {f"w_{n}": (dice.choice(logs), f, dice.random() / 4) for n, f in enumerate(faults)}
    model.script = writer(plans)
    each = {"for_each": list(plans), "prompt": "${{ item }}", "on_failure": "continue"}
    process = folder.start("run", flow(folder, verify="! ls broken-* || false", **each), "--quiet")

    def merges():
        return [event for event in folder.events(kind="tool_call") if event["tool"] == "merge"]

    for _ in range(2):
        due = len(merges()) + dice.randint(1, 3)
        eventually(lambda: len(merges()) >= due or process.poll() is not None)  # noqa: B023
        time.sleep(dice.random() / 5)
        if process.poll() is not None:
            break
        kill(process)
        created = folder.events(kind="actor_create")
        folder.start("cancel", dice.choice(created[1:])["actor_id"]).wait()
        process = folder.start("resume", created[0]["run_id"], "--quiet")
        folder.start("cancel", dice.choice(created[1:])["actor_id"]).wait()
    process.wait(120)

    run_id = folder.events()[0]["run_id"]
    events = folder.all_events(run_id)
    names = {e["actor_id"]: e["item"] for e in events if "item" in e}
    ends = {
        e["actor_id"]: e for e in events if e["type"] == "actor_complete" and e["actor_id"] in names
    }
    assert {e["reason"] for e in ends.values()} <= {
        None,
        "conflict",
        "verify",
        "cancelled by human",
    }
    completed = [names[actor] for actor in names if ends[actor]["status"] == "completed"]
    assert completed
    assert "w_0" not in completed
    assert Counter(line for log in logs for line in folder.read(log).splitlines()) == Counter(
        completed
    )
    untracked = folder.git("ls-files", "--others", "--exclude-standard").split()
    assert untracked == sorted(f"own/{name}" for name in completed)
    worked = {e["actor_id"] for e in events if e.get("result_summary") == "WORKED"}
    for actor in (actor for actor in worked if names[actor] not in completed):
        assert re.findall(r"\+\+\+ b/own/(\w+)", folder.agentd("diff", actor)) == [names[actor]]
    assert not list(folder.root.glob("state/**/copies/folders/s-*"))
    folder.agentd("undo", run_id)
    assert folder.git("status", "--short") == ""


@pytest.fixture
def half_landed(folder):
    """A run that was killed while its merge was being written. Gives its first event."""
    command = f"mkdir out; cd out; seq {MANY} | xargs touch; echo new > ../z"
    for _ in range(5):  # on a busy machine, the kill can come after the last file
        shutil.rmtree(folder.path / "out", ignore_errors=True)
        shutil.rmtree(folder.path / "_", ignore_errors=True)
        folder.write("z", "old\n")
        process = folder.start("run", flow(folder, shell=command, isolation="worktree"))
        while not (folder.path / "out/1").exists():
            assert process.poll() is None
        kill(process)
        if folder.read("z") == "old\n" and folder.events():
            return folder.events()[0]
    pytest.fail("no kill came in the middle of a merge")


def test_a_merge_that_a_kill_cuts_short_is_finished_even_after_a_cancel(folder, half_landed):
    folder.start("cancel", half_landed["run_id"]).wait()
    outcome = folder.run(half_landed["run_id"], command="resume", code=1)
    assert len(list((folder.path / "out").iterdir())) == MANY
    assert len(outcome["changed_files"]) == MANY + 1
    statuses = [event["status"] for event in folder.events(kind="actor_complete")]
    assert sorted(statuses) == ["cancelled", "completed"]


def test_it_is_taken_back_if_the_user_has_edited_one_of_its_files_since(folder, half_landed):
    folder.write("z", "mine\n")
    assert "conflict" in folder.run(half_landed["run_id"], command="resume", code=1)["reason"]
    assert not (folder.path / "out").exists()
    assert folder.read("z") == "mine\n"


@pytest.mark.usefixtures("either_kind_of_copy")
def test_a_runner_works_in_the_copy_and_runs_verify(cluster, model):
    cluster.service("worker")
    cluster.service("runner", "--toolchain", "other")
    model.script = in_turn(bash("echo 1 > a"), "done", bash("cat a; echo 2 > a"), "done")
    outcome = cluster.run(cluster.task(toolchain="other", verify="echo CHECKED; grep -q 2 a"))
    assert "CHECKED" in model.requests[2].latest
    assert (outcome["changed_files"], cluster.read("a")) == (["a"], "2\n")
    assert "verify-2" not in model.requests[-1].heard
    assert "+2" in cluster.agentd("diff", outcome["root_id"])


def test_diff_prints_a_failed_actors_work_also_for_its_child_and_nobody_elses(folder, model):
    folder.write("inner.yaml", "steps: [{name: inner, shell: echo lost > a; false}]")
    steps = [{"name": "plain", "shell": "echo kept > b"}, {"name": "idle", "prompt": "Hello."}]
    steps.append({"name": "outer", "run": "inner.yaml", "isolation": "worktree"})
    model.script = in_turn("Hello.")
    folder.run(folder.write("flow.yaml", json.dumps({"model": MODEL, "steps": steps})), code=1)
    for actor in ("outer-", "inner-"):
        assert re.findall(r"^\+\w+", folder.agentd("diff", actor), re.MULTILINE) == ["+lost"]
    assert "is not isolated" in folder.stderr
    assert folder.agentd("diff", "idle-") == ""


def test_a_check_needs_a_merge(folder):
    folder.agentd("check", folder.task(isolation="scratch", verify="true"), code=2)
    assert "merges nothing" in folder.stderr
