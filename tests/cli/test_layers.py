"""The layer under a run's overlays stays for the next run, and is never trusted blindly."""

import json
import shutil

import pytest

from support import overlays
from support.model import MODEL


@pytest.fixture
def step(folder):
    def step(command, code=0, **keys):
        steps = [{"name": "s", "shell": command, "isolation": "worktree"}]
        file = folder.write("flow.yaml", json.dumps({"model": MODEL, "steps": steps, **keys}))
        return folder.run(file, code=code)

    folder.write("old/f", "f\n")
    overlays.enlarge(folder)
    return step


def test_a_later_run_brings_it_up_to_date(folder, step):
    folder.write("becomes-a-folder", "")
    folder.write(".npmrc", "SECRET")
    grants = [{"path": ".", "mode": "read-write"}, {"path": ".npmrc", "mode": "read-only"}]
    assert step("cat .npmrc", capabilities={"files": grants})["result"] == "SECRET"
    [layer] = overlays.layers(folder)
    inode = (layer / "files/.filler/1").stat().st_ino
    shutil.rmtree(folder.path / "old")
    (folder.path / "becomes-a-folder").unlink()
    folder.write("becomes-a-folder/f", "new\n")
    assert step("cat */f; grep -rs SECRE[T] . || true")["result"] == "new"
    [layer] = overlays.layers(folder)
    assert (layer / "files/.filler/1").stat().st_ino == inode


@pytest.mark.parametrize("second", ["cat old/f", "cat old/f "], ids=["same files", "other files"])
def test_one_that_has_been_edited_from_outside_is_made_anew(folder, step, second):
    step("cat old/f")
    [layer] = overlays.layers(folder)
    (layer / "files/old/f").write_text("edited\n")
    assert step(second)["result"] == "f"


def test_deleting_a_run_frees_it_and_spares_the_work_of_other_runs(folder, step):
    first, second = (step(f"echo {text} > a; false", code=1)["run_id"] for text in ("ONE", "TWO"))
    assert len(overlays.layers(folder)) == 1
    folder.agentd("rm", first)
    assert not overlays.layers(folder)
    actor = folder.events(second, kind="actor_create")[-1]["actor_id"]
    assert "+TWO" in folder.agentd("diff", actor)
    folder.agentd("rm", second)
    assert not [path for path in folder.root.glob("**/changes/*/*") if path.is_dir()]
