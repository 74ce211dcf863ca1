"""The manual's way to back up and restore keeps a run whole."""

import json
import shutil
import subprocess

from support.model import call


def test_a_restored_run_goes_on_and_can_be_undone(either_mode, redis, model):
    folder = either_mode
    folder.write("notes.txt", "mine")
    replies = [
        call("edit", path="notes.txt", old="mine", new="theirs"),
        call("bash", command="true"),
    ]
    model.script = lambda request: [*replies, "done"][request.step]
    paused = folder.run(folder.task(approve=["bash"]), code=3)
    assert folder.read("notes.txt") == "theirs"

    folder.close()
    redis.kill()
    places = [path for path in (folder.path, folder.root / "state", redis.folder) if path.exists()]
    backup = folder.root / "backup.tar"
    subprocess.run(["tar", "-cPf", backup, *places], check=True)
    for place in places:
        shutil.rmtree(place)
    subprocess.run(["tar", "-xPf", backup], check=True)
    redis.start()
    if not folder.embedded:
        folder.service("worker")
        folder.service("watcher")

    folder.agentd("approve", paused["root_id"])
    outcome = json.loads(folder.agentd("resume", paused["run_id"], "--json"))
    assert outcome["result"] == "done"
    assert len(model.requests) == 3
    folder.agentd("undo", paused["run_id"])
    assert folder.read("notes.txt") == "mine"
