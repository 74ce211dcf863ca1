"""Whatever a run does to files, `diff` shows it and `undo` takes it back."""

import os
import random
import shutil
import subprocess
import threading

import pytest

from support import trees
from support.model import WAIT, Say, bash, call, in_turn
from support.processes import eventually

ASK = [call("send", to="human", payload="Go on?"), WAIT]
LINES = "".join(f"line {n}\n" for n in range(30))


@pytest.fixture
def act(folder, model):
    def act(*replies, code=0, **keys):
        """Each text is a command. Gives the outcome."""
        model.script = in_turn(*(bash(r) if isinstance(r, str) else r for r in replies), "done")
        return folder.run(folder.task(**keys), code=code)

    return act


def go_on(folder, paused):
    folder.agentd("send", paused["root_id"], "yes")
    return folder.run(paused["run_id"], command="resume")


def sparse_file(folder, name, megabytes):
    os.truncate(folder.path / folder.write(name, ""), megabytes << 20)


@pytest.mark.parametrize("seed", range(int(os.environ.get("AGENTD_UNDO_SEEDS", "6"))))
def test_undo_restores_a_random_tree_after_pauses_and_kills(folder, model, seed):
    dice = random.Random(seed)
    trees.plant(folder, dice)
    task = folder.task()
    before = trees.picture(folder.path)
    stops = [dice.choice(["pause", "kill in a command", "kill between calls"]) for _ in range(2)]
    replies = []
    for number, stop in enumerate(stops):
        command = trees.mischief(dice)
        if stop == "kill in a command":
            replies.append(bash(f"{command}; touch began-{number}; sleep 60"))
        else:
            replies += [bash(command), ASK if stop == "pause" else Say("", until=threading.Event())]
    model.script = in_turn(*replies, bash(trees.mischief(dice)), "done")
    process, asked = folder.start("run", task), 0
    for number, stop in enumerate(stops):
        asked += 1 if stop == "kill in a command" else 2
        if stop == "pause":
            folder.finish(process, code=3)
            folder.agentd("send", "task-", "yes")
        else:
            began = folder.path / f"began-{number}"
            eventually(lambda: len(model.requests) == asked and folder.events())  # noqa: B023
            eventually(lambda: stop == "kill between calls" or began.exists())  # noqa: B023
            process.kill()
            process.wait()
        process = folder.start("resume", "run-")
    folder.finish(process)
    after = trees.picture(folder.path)
    assert after != before
    folder.finish(folder.start("undo", "run-", errors="replace"))
    assert trees.picture(folder.path) == before
    folder.finish(folder.start("undo", "run-", "--reverse", errors="replace"))
    assert trees.picture(folder.path) == after


def test_the_patch_is_the_runs_work_and_git_applies_it(either_mode, act):
    folder = either_mode
    folder.repository({"a.txt": "a\n", "gone.txt": "gone\n", "b.txt": "b\n"})
    folder.write("before.txt", "mine\n")
    outcome = act(r"echo new >> a.txt; rm gone.txt; printf '\0\1' > new.bin; chmod +x b.txt")
    assert outcome["changed_files"] == ["a.txt", "b.txt", "gone.txt", "new.bin"]
    assert "Changed 4 files" in folder.stderr
    folder.write("after.txt", "mine\n")
    assert "4 files changed" in folder.agentd("diff", outcome["run_id"], "--stat")
    folder.git("apply", "-R", folder.write("../patch", folder.agentd("diff", outcome["run_id"])))
    assert folder.git("status", "--short").split() == ["??", "after.txt", "??", "before.txt"]


def test_a_patch_from_a_subfolder_applies_in_that_subfolder(folder, act):
    folder.repository({"pkg/a.txt": "a\n"})
    patch = folder.agentd("diff", act("echo b > a.txt", workspace="pkg")["run_id"])
    folder.git("-C", "pkg", "apply", "-R", str(folder.path / folder.write("../patch", patch)))
    assert folder.read("pkg/a.txt") == "a\n"


def test_edits_during_a_pause_are_saved_and_kept(either_mode, act):
    folder = either_mode
    folder.write("long.txt", LINES)
    second = "sed -i 's/line 28/run/' long.txt; rm paused.txt"
    paused = act("sed -i 's/line 1$/run/' long.txt", ASK, second, code=3)
    assert paused["changed_files"] == ["long.txt"]
    folder.write("long.txt", folder.read("long.txt").replace("line 14", "mine"))
    folder.write("paused.txt", "mine")
    go_on(folder, paused)
    assert "+mine\n" not in folder.agentd("diff", paused["run_id"])
    folder.agentd("undo", paused["run_id"])
    assert folder.read("long.txt") == LINES.replace("line 14", "mine")
    assert folder.read("paused.txt") == "mine"


def test_edits_after_a_crash_are_not_taken_for_the_runs(folder, model):
    folder.write("a.txt", "old")
    folder.write("b.txt", "old")
    model.script = in_turn(bash("echo run > a.txt"), Say("", until=threading.Event()))
    process = folder.start("run", folder.task())
    eventually(lambda: len(model.requests) == 2 and folder.events())
    assert "+run" in folder.agentd("diff", "run-")
    folder.agentd("undo", "run-", code=2)
    process.kill()
    process.wait()
    folder.write("b.txt", "mine")
    folder.agentd("undo", "run-")
    assert (folder.read("a.txt"), folder.read("b.txt")) == ("old", "mine")
    advice = folder.stderr.partition("before the run: ")[2].split("\n")[0]
    assert subprocess.check_output(advice, shell=True) == b"old"


def test_undo_changes_nothing_if_later_edits_are_in_the_way(folder, act):
    folder.write("long.txt", LINES)
    folder.write("dir/f", "f")
    run_id = act("sed -i 's/line 2$/run/' long.txt; echo run > new.txt; rm -r dir")["run_id"]
    folder.write("long.txt", folder.read("long.txt") + "mine\n")
    folder.write("new.txt", "mine\n")
    (folder.path / "dir").symlink_to(folder.root)
    untouched = trees.picture(folder.path)
    folder.agentd("undo", run_id, code=1)
    assert folder.stderr.split("\n")[1:3] == ["  dir", "  new.txt"]
    assert trees.picture(folder.path) == untouched
    (folder.path / "new.txt").unlink()
    (folder.path / "dir").unlink()
    folder.agentd("undo", run_id)
    assert (folder.read("long.txt"), folder.read("dir/f")) == (LINES + "mine\n", "f")


def test_only_folders_that_a_tool_rebuilds_are_left_out(folder, act):
    folder.repository(
        {".gitignore": "build/\ndist/\ndata/\n", "dist/kept.js": "", "v/pyvenv.cfg": ""}
    )
    rebuilt = ["build/f", "node_modules/f", "env/f", "cache/f"]
    saved = ["data/f", "dist/f", "target/f", "top", "v/f"]
    for name in (*rebuilt, *saved, "env/pyvenv.cfg", "cache/CACHEDIR.TAG", "CACHEDIR.TAG"):
        folder.write(name, "x")
    assert act(f"rm {' '.join(rebuilt + saved)}")["changed_files"] == saved
    assert not [name for name in rebuilt if (folder.path / name).exists()]


def test_a_large_file_stays_read_only_wherever_it_is_moved(folder, act):
    sparse_file(folder, "data/big.bin", 51)
    outcome = act("rm data/big.bin; mv data node_modules", "rm -r node_modules")
    assert "too large to save a copy of: data/big.bin" in folder.stderr
    assert (folder.path / "node_modules/big.bin").exists()
    folder.agentd("undo", outcome["run_id"])
    assert (folder.path / "data/big.bin").stat().st_size == 51 << 20


def test_too_many_large_files_make_their_folder_read_only(folder, act, model):
    for number in range(201):
        sparse_file(folder, f"data/{number}.bin", 51)
    assert act("rm -rf data; touch data/new other")["changed_files"] == ["other"]
    assert len(list((folder.path / "data").iterdir())) == 201
    assert 'Read-only: "data".' in model.requests[0].system


def test_a_large_file_that_the_run_made_stays_writable_and_can_be_undone(folder, act):
    paused = act("truncate -s 60M out.bin", ASK, "truncate -s 70M out.bin", code=3)
    assert go_on(folder, paused)["changed_files"] == ["out.bin"]
    folder.agentd("undo", paused["run_id"])
    assert not (folder.path / "out.bin").exists()
    folder.agentd("undo", paused["run_id"], "--reverse")
    assert (folder.path / "out.bin").stat().st_size == 70 << 20


def test_nothing_changes_if_it_cannot_be_saved(folder, act, model):
    (programs := folder.root / "bin").mkdir()
    for name in ("redis-server", "bwrap", "bash"):
        (programs / name).symlink_to(shutil.which(name))
    folder.env["PATH"] = str(programs)
    folder.write("a.txt", "mine")
    act([bash("echo > a.txt"), call("write", path="a.txt", content="")])
    assert ["Install the package git" in error for error in model.requests[1].errors] == [True] * 2
    assert folder.read("a.txt") == "mine"


def test_saving_runs_nothing_of_the_repositorys_and_leaves_it_as_it_was(folder, act):
    folder.repository({"a.txt": "a", ".gitattributes": "* filter=x diff=x"})
    for key in ("filter.x.clean", "diff.x.textconv", "core.fsmonitor"):
        folder.git("config", key, f"touch {folder.root}/ran; cat")
    before = trees.picture(folder.path / ".git")
    run_id = act("echo b > a.txt")["run_id"]
    folder.agentd("diff", run_id)
    folder.agentd("undo", run_id)
    assert not (folder.root / "ran").exists()
    assert trees.picture(folder.path / ".git") == before


def test_the_copies_are_private_and_go_when_their_run_does(folder, act):
    def stored():
        [store] = (path for path in copies.glob("stores/*") if path.is_dir())
        listing = ["git", f"--git-dir={store}", "cat-file", "--batch-all-objects", "--batch"]
        return subprocess.check_output(listing)

    copies = folder.root / "state/agentd/changes"
    folder.write("a.txt", "FIRST-VERSION")
    first = act("rm a.txt")["run_id"]
    second = act("echo SECOND > b.txt")["run_id"]
    assert copies.stat().st_mode & 0o077 == 0
    assert b"FIRST-VERSION" in stored()
    os.utime(folder.root / f"state/agentd/runs/{first}/finished", (0, 0))
    act("true")
    assert b"FIRST-VERSION" not in stored()
    assert "+SECOND" in folder.agentd("diff", second)
    folder.agentd("undo", first, code=2)


def test_undo_warns_of_a_run_that_overlapped(folder, model):
    model.script = lambda request: "done" if request.step else bash(request.task.split("|")[1])
    both = "touch {0}; until [ -e {1} ]; do sleep 0.05; done"
    processes = [folder.start("run", folder.task(), f"|{both.format(*n)}|") for n in ("ab", "ba")]
    for process in processes:
        folder.finish(process)
    one, other = {event["run_id"] for event in folder.events()}
    folder.agentd("undo", one)
    assert f"{other}, which overlapped" in folder.stderr
