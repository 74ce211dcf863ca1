"""In a large workspace a private copy holds only its changes, and nobody can tell."""

import os
import random
import shutil
import threading

import pytest

from support import overlays, trees
from support.model import WAIT, Say, bash, by_task, call
from support.stack import soon

SEEDS = range(int(os.environ.get("AGENTD_MERGE_SEEDS", "4")))
EVERYTHING = "find . -name .git -prune -o -name .filler -prune -o -printf '%p %y %m\\n' | sort"
RENAME = "perl -e 'rename(q(old), q(new)) or die $!'"
SCRIPT = "sh script"  # which renames, although the command does not show it


@pytest.fixture
def large(folder):
    folder.write("old/f", "f\n")
    folder.write("script", RENAME)
    overlays.enlarge(folder)
    yield folder
    assert overlays.were_used(folder)


def random_call(dice):
    folder = dice.choice([".", *trees.FOLDERS, "moved", "moved/in"])
    path = f"{folder}/{dice.choice(['a.txt', 'b c', 'x.log', 'run.sh', 'deep', 'f'])}"
    # The script keeps the copy an overlay.
    careless = trees.mischief(dice).replace("mv -T --", "sh shift").replace("CACHEDIR.TAG", "new")
    return dice.choice(
        [
            bash(f"exec 2>/dev/null; {careless}; {EVERYTHING}"),
            bash(f"exec 2>/dev/null; {careless}; cat {path!r}"),
            call("read", path=path),
            call("write", path=path, content="written\n"),
            call("edit", path=path, old="e", new="E", replace_all=True),
            call("glob", pattern="**", path=folder),
            call("grep", pattern="e", path=folder, output="count"),
        ]
    )


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_calls_give_what_they_give_in_a_full_copy(use, folder, seed):
    def in_both(picture):
        return {p: v for p, v in picture.items() if ".git/" not in p and ".filler" not in p}

    results = []
    for is_large in (False, True):
        dice = random.Random(seed)
        shutil.rmtree(folder.path)
        folder.path.mkdir()
        trees.plant(folder, dice)
        folder.write("shift", '[ -z "$(find "./$1" -name .env -o -name .git)" ] && mv -T -- "$@"')
        if is_large:
            overlays.enlarge(folder)
        told = await use(*(random_call(dice) for _ in range(20)), isolation="worktree")
        results.append((told, in_both(trees.picture(folder.path))))
        assert overlays.were_used(folder) == is_large
    (told_in_full, files_in_full), (told, files) = results
    assert told == told_in_full
    assert files == files_in_full


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_later_copy_has_the_later_files(stack, model, large, seed):
    dice, second_has_looked = random.Random(seed), threading.Event()
    trees.plant(large, dice)
    changes = "; ".join(trees.mischief(dice) for _ in range(2)).replace("CACHEDIR.TAG", "new")
    changes = f"({changes}) 2>/dev/null; rm -r old; echo later > later"
    contents = "find . -name .git -prune -o -name .env -prune -o -type f -exec cksum {} + | sort"
    look = bash(f"({EVERYTHING}; {contents}) 2>/dev/null | grep -av '\\./_' | cksum")
    model.script = by_task(
        FIRST=[Say("ok", until=second_has_looked)],
        SECOND=[look, lambda request: second_has_looked.set() or request.results[0]["content"]],
        ROOT=[
            [call("create", task="FIRST", isolation="scratch"), bash(changes), look],
            [call("create", task="SECOND", isolation="worktree"), WAIT],
            "done",
        ],
    )
    await stack.run("ROOT")
    *_, of_the_root = (request for request in model.requests if "ROOT" in request.task)
    assert of_the_root.results[2]["content"] in of_the_root.latest
    assert stack.of_type("tool_result")[-1]["result_summary"] == "Merged no changes."


async def test_copies_share_one_layer_and_none_sees_anothers_changes(stack, model, large):
    looked = threading.Event()

    def script(request):
        name = request.task.split("NAME-")[1][0]
        change = [bash(f"echo {name} >> old/f"), call("write", path=".filler/1", content=name)]
        steps = [change, Say(bash("cat old/f .filler/1"), until=looked)]
        return steps[request.step] if request.step < 2 else request.results[-1]["content"]

    model.script = script
    step = "{name: s, for_each: [a, b], isolation: scratch, prompt: 'NAME-${{ item }}'}"
    run = await stack.client.submit(large.path / large.write("flow.yaml", f"steps: [{step}]"))
    await soon(lambda: len(model.requests) == 4)
    [layer] = overlays.layers(large)
    assert overlays.files_in_copies(large) < 20
    assert (layer / "files/old/f").read_text() == "f\n"
    assert (layer / "files/.filler/1").read_text() == ""
    assert not list(large.root.glob("**/copies/records/*/work"))
    looked.set()
    assert (await stack.outcome(run)).result == ["f\na\na", "f\nb\nb"]
    assert not overlays.layers(large)  # here it would lie in the workspace


async def test_a_layer_that_is_lost_is_made_again(stack, model, large):
    def after_the_loss(request):
        shutil.rmtree(overlays.layers(large)[0])
        return bash("cat old/f own; ls .filler/1")

    model.script = by_task(WORK=[bash("echo own > own; rm .filler/1"), after_the_loss, "done"])
    await stack.run("WORK", isolation="scratch")
    assert model.requests[-1].errors[0].startswith("f\nown\nls: cannot access")


async def test_a_folder_with_a_hidden_file_is_moved_as_in_a_full_copy(use, large):
    large.write("old/.env", "SECRET")
    assert await use(bash("mv old new"), isolation="worktree") == ["[No output.]"]
    assert [path.name for path in (large.path / "new").iterdir()] == ["f"]


async def test_an_agents_script_that_cannot_rename_a_folder_can_at_the_next_try(use, large):
    told = await use(bash("rm .filler/1"), bash(SCRIPT), bash(SCRIPT), isolation="worktree")
    assert "it can be now" in told[1]
    assert told[2] == "[No output.]"
    assert large.read("new/f") == "f\n"
    assert not (large.path / "old").exists()


@pytest.mark.parametrize(("network", "starts_over"), [("false", True), ("true", False)])
async def test_a_step_starts_over_to_rename_a_folder_unless_it_reaches_outside(
    stack, large, network, starts_over
):
    step = f"name: s\n    isolation: worktree\n    shell: echo once >> log; {SCRIPT}"
    outcome = await stack.flow(f"capabilities: {{network: {network}}}\nsteps:\n  - {step}")
    assert outcome.changed_files == ("log", "new/f", "old/f")
    assert large.read("log") == "once\n"
    assert any("started over" in e["text"] for e in stack.of_type("run_notice")) == starts_over


async def test_a_check_can_rename_a_folder_in_silence(use, large):
    await use(bash("touch made"), verify=f"{SCRIPT} 2> log")
    assert (large.path / "made").exists()


async def test_overlays_can_be_turned_off(use, folder, monkeypatch):
    overlays.enlarge(folder)
    monkeypatch.setenv("AGENTD_FULL_COPIES", "1")
    assert await use(bash("echo ok"), isolation="scratch") == ["ok"]
    assert not overlays.were_used(folder)


async def test_a_child_that_shares_the_copy_finds_what_was_changed_and_deleted(stack, model, large):
    model.script = by_task(
        CHILD=[bash(f"ls -A old > seen; {SCRIPT}"), "ok"],
        ROOT=[[bash("rm old/f; touch old/g"), call("create", task="CHILD"), WAIT], "done"],
    )
    outcome = await stack.run("ROOT", isolation="worktree")
    assert outcome.changed_files == ("new/g", "old/f", "seen")
    assert large.read("seen") == "g\n"


async def test_a_link_that_a_folder_has_replaced_leads_nowhere(use, large):
    (large.root / "outside").mkdir()
    (large.root / "outside/file").write_text("SECRET")
    (large.path / "link").symlink_to(large.root / "outside")
    told = await use(
        bash("rm link; mkdir link; echo mine > link/own"),
        call("grep", pattern=".", path="link"),
        call("read", path="link/file"),
        isolation="scratch",
    )
    assert told[1:] == ["link/own:1:mine", "! link/file does not exist."]


async def test_a_refused_child_leaves_no_copy(use, large):
    creates = [call("create", task="CHILD", isolation="scratch")] * 2
    told = await use(*creates, capabilities={"create_limit": 1})
    assert "create_limit" in told[1]
    assert len(list(large.root.glob("**/copies/records/*"))) == 1
