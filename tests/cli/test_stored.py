"""What a released format stored opens whole, and goes on.

That release wrote the files in stored/ itself: in each mode a run that completed, a workflow that
failed, one that waits for an approval and a run that is out of money, and one run with fakeredis.
"""

import json
import shutil
from pathlib import Path

import pytest

from support.invariants import check_redis
from support.model import THOUGHT, call
from support.processes import RedisServer

FORMAT_1 = Path(__file__).parent.with_name("stored") / "format-1"


@pytest.fixture(params=["embedded", "cluster"])
def ids(request, folder):
    """Puts the runs of one mode in place, and gives their ids."""
    stored = FORMAT_1 / request.param
    shutil.copytree(stored / "events", folder.path / "_/events")
    folder.write("a.txt", "x")
    folder.write("pkg/.env", "A=1")
    if request.param == "embedded":
        runs = shutil.copytree(
            stored / "runs", folder.root / "state/agentd/runs", copy_function=shutil.copy
        )
        for origin in runs.glob("*/run.json"):
            origin.write_text(origin.read_text().replace("/tmp/user/work", str(folder.path)))
        yield json.loads((stored / "ids.json").read_text())
        return
    redis = RedisServer(shutil.copytree(stored / "redis", folder.root / "redis"))
    try:
        folder.env["AGENTD_REDIS_URL"] = redis.url
        folder.agentd("ls")
        assert redis.client.get("agentd:format") == "1"  # looking does not lock the old release out
        folder.service("watcher")
        folder.service("worker")
        yield json.loads((stored / "ids.json").read_text())
        check_redis(redis.client)
    finally:
        redis.kill()


def test_runs_of_format_1_are_shown_and_go_on(folder, model, ids):
    statuses = {run["run_id"]: run["status"] for run in json.loads(folder.agentd("ls", "--json"))}
    assert [statuses[run] for run in ids.values()] == ["completed", "failed", "paused", "paused"]
    shown = folder.agentd("show", ids["finished"])
    assert "echo run > a.txt" in shown
    assert f"diff refs/agentd/{ids['finished']}" in shown
    watched = folder.agentd("watch", ids["finished"], "--json").splitlines()
    assert list(map(json.loads, watched)) == folder.events(ids["finished"])

    model.script = lambda request: "mended"
    retried = folder.run(ids["failed"], command="retry")
    assert (retried["result"], retried["model_calls"]) == ("mended", 1)
    assert folder.run(ids["money"], "--cost-limit", "1", command="resume")["result"] == "mended"

    model.script = lambda r: r.latest if r.step > 2 else [THOUGHT, call("read", path=".env")]
    folder.agentd("approve", "writer")
    approved = folder.run(ids["approval"], command="resume")
    assert (approved["result"], approved["changed_files"]) == ("1\tA=1", ["out.txt"])
    folder.agentd("undo", ids["approval"])
    assert not (folder.path / "pkg/out.txt").exists()


def test_a_run_that_fakeredis_stored_is_shown_and_goes_on(folder):
    stored = FORMAT_1 / "fakeredis"
    [events] = stored.glob("*.jsonl")
    folder.write(f"_/events/{events.name}", events.read_bytes())
    state = folder.root / "state/agentd/runs" / events.stem
    state.mkdir(parents=True)
    shutil.copy(stored / "keys.json", state)
    here = {"root": str(folder.path), "home": str(folder.path / "_")}
    (state / "run.json").write_text(
        json.dumps(json.loads((stored / "run.json").read_text()) | here)
    )
    assert "paused" in folder.agentd("ls") and "Which colour?" in folder.agentd("show", "asker")
    folder.agentd("send", "asker", "teal")
    outcome = folder.run(events.stem, command="resume")
    assert (outcome["result"], outcome["model_calls"]) == ("painted", 7)
