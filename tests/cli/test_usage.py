"""`usage`, `rm`, and the options of `ls`."""

import json

import pytest

from support.model import MODEL, Say, call, in_turn
from support.processes import eventually, front_matter


def listed(folder, *options):
    return [run["run_id"] for run in json.loads(folder.agentd("ls", "--json", *options))]


def leftovers(folder, outcome):
    ids = (outcome["run_id"], outcome["root_id"])
    return [path for path in folder.root.rglob("*") if path.name.startswith(ids)]


def test_usage_and_ls_agree_with_the_bill_and_show_what_is_unconfirmed(folder, model):
    model.script = in_turn(
        Say("lost", breaks="drop"), Say("ok", tokens=700), Say("no", stop="refusal")
    )
    first = folder.run(folder.write("first.md", front_matter("Go.")))
    second = folder.run(folder.write("second.md", front_matter("Go.")), code=1)
    billed = sum(request.usd for request in model.requests if request.answered)

    for by in ("day", "model", "name"):
        rows = json.loads(folder.agentd("usage", "--by", by, "--json"))
        assert sum(row["cost_usd"] for row in rows) == pytest.approx(billed)
        assert sum(row["unconfirmed_usd"] for row in rows) == pytest.approx(
            first["unconfirmed_usd"]
        )
    assert [row["name"] for row in rows] == ["first", "second"]
    assert (rows[0]["runs"], rows[0]["output_tokens"]) == (1, 700)
    heading, row, total = folder.agentd("usage", "--by", "model").splitlines()
    assert heading.startswith("MODEL") and row.split()[0] == MODEL
    assert row.split()[1:] == total.split()[1:]

    assert f"${first['unconfirmed_usd']:.2f}" in folder.agentd("ls").splitlines()[2]
    assert listed(folder, "--limit", "1") == [second["run_id"]]
    assert listed(folder, "--status", "Completed,paused", "--limit", "1") == [first["run_id"]]
    folder.agentd("ls", "--status", "faild", code=2)
    assert 'Did you mean "failed"?' in folder.stderr


def test_rm_deletes_a_finished_run_everywhere_and_refuses_any_other(either_mode, model):
    folder = either_mode
    model.script = in_turn(
        call("write", path="made.txt", content="x"), "done", call("write", path="y", content="y")
    )
    removed = folder.run(folder.task())
    paused = folder.run(folder.task(approve=["write"]), code=3)
    assert len(leftovers(folder, removed)) >= 3  # its events, its actor and its saved work

    folder.agentd("rm", paused["run_id"], code=2)
    assert f"agentd cancel {paused['run_id']}" in folder.stderr
    folder.agentd("rm", removed["root_id"], code=2)
    folder.agentd("rm", removed["run_id"])
    assert leftovers(folder, removed) == []
    assert listed(folder) == [paused["run_id"]]
    assert folder.read("made.txt") == "x"


def test_the_watcher_deletes_the_files_that_rm_cannot_see(cluster, redis, model):
    cluster.service("worker")
    outcome = cluster.run(cluster.task())
    elsewhere = cluster.env | {"AGENTD_HOME": str(cluster.root / "elsewhere")}
    cluster.finish(cluster.start("rm", outcome["run_id"], env=elsewhere))
    assert redis.client.keys("agentd:run:*") + redis.client.keys("agentd:actor:*") == []
    eventually(lambda: not redis.client.exists("agentd:removed"))
    assert leftovers(cluster, outcome) == []
