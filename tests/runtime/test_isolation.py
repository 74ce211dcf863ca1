"""An isolated actor works in a private copy, which is merged when it completes, or not at all."""

import json
import os
import threading

import pytest

from support.model import WAIT, Say, bash, by_task, call, in_turn
from support.stack import soon

pytestmark = pytest.mark.usefixtures("either_kind_of_copy")
LINES = "".join(f"line {n}\n" for n in range(30))
UNMARK = "sed -i -E '/^(<{7}|={7}|>{7})/d'"


def isolated(task, isolation="worktree", **more):
    return call("create", task=task, isolation=isolation, **more)


def heard_by(model, word):
    return [request for request in model.requests if word in request.task][-1].heard


@pytest.fixture
def overtaken(stack, model):
    async def overtaken(by_parent, *of_child, **keys):
        """The parent runs its command after the child's copy is taken, and before it merges."""
        parent_is_done = threading.Event()

        def then_wait(request):
            parent_is_done.set()
            return WAIT

        first, *rest = (bash(step) if step != "ok" else step for step in of_child)
        model.script = by_task(
            CHILD=[Say(first, until=parent_is_done), *rest, "ok"],
            ROOT=[[isolated("CHILD"), bash(by_parent)], then_wait, "done"],
        )
        await stack.run("ROOT", **keys)
        return stack.of_type("actor_complete")[0]

    return overtaken


async def test_changes_of_every_kind_merge_with_later_edits_of_the_parent(overtaken, folder):
    folder.repository({"long": LINES, "gone": "x", "a/f": "a", "b/f": "b", "run.sh": "x"})
    folder.write("uncommitted", "mine\n")
    await overtaken(
        "sed -i 's/^line 1$/parent/' long; echo later > uncommitted",
        "sed -i 's/^line 20$/child/' long; rm gone; chmod +x run.sh; ln -s long link;"
        " cp uncommitted seen; mv a c; mv b a; mv c b; mkdir empty",
    )
    assert folder.read("long") == LINES.replace("line 1\n", "parent\n").replace("line 20", "child")
    assert (folder.read("seen"), folder.read("uncommitted")) == ("mine\n", "later\n")
    assert (folder.read("a/f"), folder.read("b/f")) == ("b", "a")
    assert not (folder.path / "gone").exists()
    assert os.access(folder.path / "run.sh", os.X_OK)
    assert (folder.path / "link").is_symlink()
    assert (folder.path / "empty").is_dir()


async def test_a_conflict_comes_back_with_markers_and_the_new_answer_replaces_the_old(
    stack, model, folder
):
    folder.write("a", "old\n")
    edited = threading.Event()
    model.script = by_task(
        CHILD=[
            Say(bash("echo child > a"), until=edited),
            "FIRST",
            bash(f"cat a other; {UNMARK} a"),
            "SECOND",
        ],
        ROOT=[
            [isolated("CHILD"), bash("echo parent | tee a > other")],
            lambda request: edited.set() or WAIT,
            "done",
        ],
    )
    await stack.run("ROOT")
    marked = "<<<<<<< your version\nchild\n=======\nparent\n>>>>>>> merged meanwhile\nparent"
    assert "- a, at line 1\n" in heard_by(model, "CHILD")
    assert marked in heard_by(model, "CHILD")
    assert folder.read("a") == "child\nparent\n"
    assert "SECOND" in heard_by(model, "ROOT")
    assert "FIRST" not in heard_by(model, "ROOT")


@pytest.mark.parametrize("resolution", ["true", "mv a b", "sed -i -E '/^(<{7}|>{7})/d' a"])
async def test_markers_are_never_merged(overtaken, folder, model, resolution):
    folder.write("a", "old\n")
    child = await overtaken("echo parent > a", "echo child > a", "ok", resolution)
    assert (child["status"], child["reason"]) == ("failed", "conflict")
    assert heard_by(model, "CHILD").count("conflict: ") == 2
    assert folder.read("a") == "parent\n"
    assert not (folder.path / "b").exists()


@pytest.mark.parametrize(
    ("by_parent", "by_child", "look", "seen"),
    [
        ("printf '\\0p' > a", "printf '\\0child' > a", "tr -d '\\0' < a", "child"),
        ("rm a", "echo child > a", "cat a", "child"),
        ("mkdir new; echo p > new/f", "echo child > new", "cat new", "child"),
        ("echo p > new", "mkdir new; echo child > new/f", "cat new/f", "child"),
    ],
)
async def test_where_there_can_be_no_markers_the_actor_keeps_its_version(
    overtaken, folder, model, by_parent, by_child, look, seen
):
    folder.write("a", "old\n")
    child = await overtaken(by_parent, by_child, "ok", f"{look} > looked")
    assert "You still have your version" in heard_by(model, "CHILD")
    assert (child["status"], folder.read("looked").strip()) == ("completed", seen)


async def test_verify_sees_the_merged_result_and_its_writes_are_thrown_away(
    overtaken, folder, model
):
    check = "touch left-by-verify; if [ -e p ] && [ -e c ]; then echo BOTH; false; fi"
    await overtaken("touch p", "touch c", "ok", "ls > seen; mv c d", verify=check)
    assert "BOTH\nMend the cause" in heard_by(model, "CHILD")
    assert check in model.requests[-1].system
    assert {"c", "p"} <= set(folder.read("seen").split())
    assert {p.name for p in folder.path.iterdir() if p.is_file()} == {"task.md", "seen", "p", "d"}


async def test_a_shell_step_fails_at_once_and_is_retried_on_a_fresh_copy(stack, folder):
    folder.write("log", "")
    step = "{name: s, for_each: [1, 2, 3], isolation: worktree, retries: 2, shell: echo $N >> log,"
    outcome = await stack.flow(f"steps: [{step} env: {{N: '${{{{ item }}}}'}}}}]")
    assert outcome.status == "completed"
    assert sorted(folder.read("log").split()) == ["1", "2", "3"]


async def test_an_isolated_workflow_merges_as_a_whole_or_not_at_all(stack, folder):
    folder.write("inner.yaml", "steps: [{name: a, shell: echo a > a}, {name: b, shell: cp a b}]")
    failed = await stack.flow("steps: [{name: s, run: inner.yaml, verify: test ! -e b}]")
    assert "verify" in failed.reason
    assert not (folder.path / "a").exists()
    outcome = await stack.flow("steps: [{name: s, run: inner.yaml, verify: test -e b}]")
    assert outcome.changed_files == ("a", "b")


async def test_descendants_share_the_copy_and_a_handoff_outlives_it(stack, model, folder):
    late = threading.Event()
    model.script = by_task(
        HELPER=[bash("cp own helped"), "ok"],
        HEIR=[Say(bash("cp helped inherited"), until=late), "ok"],
        ROOT=[
            [bash("echo x > own"), call("create", task="HELPER"), WAIT],
            call("create", task="HEIR", customer="human"),
            "done",
        ],
    )
    run = await stack.submit("ROOT", isolation="worktree")
    await soon((folder.path / "helped").exists)
    late.set()
    assert (await stack.outcome(run)).changed_files == ("helped", "inherited", "own")


async def test_mail_that_comes_during_verify_is_read_before_the_merge(stack, model, folder):
    model.script = in_turn(bash("echo 1 > a"), "first", bash("echo 2 > a"), "second")
    folder.write("node_modules/shared", "")
    run = await stack.submit(verify="until [ -e node_modules/sent ]; do sleep 0.05; done")
    await soon(lambda: stack.redis.client.hget(f"agentd:actor:{run.root_id}", "merge"))
    await run.send("One more thing.")
    folder.write("node_modules/sent", "")
    assert (await stack.outcome(run)).result == "first\n\nsecond"
    assert folder.read("a") == "2\n"


async def test_every_tool_sees_the_copy_at_the_workspace_path(use, folder):
    folder.repository({".gitignore": ".venv\nbuild\n*.local\nnode_modules\n", "src/a": "old\n"})
    for path in (".venv/pyvenv.cfg", "build/out", "x.local", "node_modules/.cache/c"):
        folder.write(path, "kept")
    (folder.path / "link").symlink_to(folder.path / "src/a")
    said = await use(
        call("write", path=f"{folder.path}/src/a", content="new\n"),
        call("read", path="link"),
        call("read", path=".venv/pyvenv.cfg"),
        call("grep", pattern="new|old", path="src"),
        bash("pwd; cat link x.local; echo; git status --short; find build node_modules/.cache"),
        bash("echo mine | tee build/out x.local node_modules/.cache/c; touch new.local"),
        bash("touch .venv/package"),
        call("write", path=".venv/package", content=""),
        isolation="worktree",
    )
    assert said[1:4] == ["1\tnew", "1\tkept", "src/a:1:new"]
    listed = [
        str(folder.path),
        "new",
        "kept",
        " M src/a",
        "?? link",
        "build",
        "node_modules/.cache",
    ]
    assert said[4].splitlines() == listed
    assert said[5] == "mine"
    assert "your private copy shares" in said[6]
    assert "your private copy shares" in said[7]
    assert folder.git("status", "--short").splitlines() == [" M src/a", "?? link"]
    assert {folder.read(p) for p in ("build/out", "x.local", "node_modules/.cache/c")} == {"kept"}
    assert not (folder.path / "new.local").exists()


async def test_a_large_file_is_shared_and_a_new_one_is_merged(use, folder):
    os.truncate(folder.path / folder.write("big", "head\n"), 51 << 20)
    said = await use(
        bash("head -1 big; truncate -s 52M made; echo x >> big"),
        call("read", path="big"),
        verify="test $(stat -c %s made) -gt 1000",
    )
    assert said[0].startswith("! head\n")
    assert f"{51 << 20:,}" in said[1]
    sizes = [(folder.path / name).stat().st_size >> 20 for name in ("big", "made")]
    assert sizes == [51, 52]


async def test_protections_hold_in_a_copy(use, folder):
    folder.repository({".npmrc": "committed\n", "conf/a": "a", ".husky/pre-commit": "true"})
    folder.git("config", "core.hooksPath", ".husky")
    folder.git("remote", "add", "origin", "https://user:SECRET@example.com/x")
    folder.write(".npmrc", "SECRET")
    folder.write("conf/.env", "SECRET")
    grants = [{"path": ".", "mode": "read-write"}, {"path": ".git", "mode": "read-write"}]
    said = await use(
        call("read", path="conf/.env"),
        call("read", path=".git/config"),
        bash("cat conf/.env"),
        bash("cat .npmrc .git/config; git diff; mv conf moved; grep -rs SECRET . || true"),
        bash("echo x > .husky/pre-commit || echo x > .npmrc || git commit -qam x"),
        bash("git init -q --bare repo; git -C repo config core.fsmonitor evil"),
        isolation="worktree",
        capabilities={"files": grants},
    )
    assert [text.startswith("! ") for text in said] == [True, False, True, False, True, False]
    assert "SECRET" not in json.dumps(said)
    assert said[3].startswith("committed")
    assert {folder.read(path) for path in (".npmrc", "conf/.env")} == {"SECRET"}
    assert [path.name for path in (folder.path / "moved").iterdir()] == ["a"]
    assert "evil" not in folder.read("repo/config")
    assert folder.git("rev-list", "--count", "HEAD") == "1\n"


async def test_a_folder_that_comes_to_look_like_a_repository_keeps_its_files(use, folder):
    for path in ("fixture/objects/o", "fixture/refs/r"):
        folder.write(path, "kept")
    said = await use(
        call("write", path="fixture/HEAD", content=""),
        bash("touch fixture/HEAD"),
        isolation="worktree",
    )
    assert "read-only" in said[0]
    assert (folder.read("fixture/objects/o"), folder.read("fixture/refs/r")) == ("kept", "kept")


async def test_a_secret_that_appears_meanwhile_is_neither_replaced_nor_shown(
    overtaken, folder, model
):
    await overtaken("echo SECRET > .env", "echo mine > .env; touch other", "ok", "cat .env")
    assert "SECRET" not in heard_by(model, "CHILD")
    assert "have been dropped" in heard_by(model, "CHILD")
    assert folder.read(".env") == "SECRET\n"
    assert (folder.path / "other").exists()


async def test_no_link_leads_a_merge_or_an_update_out_of_the_files(overtaken, folder):
    outside = folder.root / "outside"
    outside.mkdir()
    cache = f"mkdir d; touch d/CACHEDIR.TAG; ln -s {outside} d/link; mkdir e; touch e/f"
    by_parent = f"mkdir -p d/link; touch d/link/f; ln -s {outside} e"
    child = await overtaken(by_parent, cache, "ok", "test -f d/link/f && touch seen")
    assert child["status"] == "completed"
    assert (folder.path / "seen").exists()
    assert not list(outside.iterdir())


async def test_grants_hold_in_a_copy_and_scratch_commands_write_what_they_may_read(use, folder):
    for path in ("src/a", "docs/a", "private/a"):
        folder.write(path, "old\n")
    grants = [{"path": "src", "mode": "read-write"}, {"path": "docs", "mode": "read-only"}]
    calls = [bash("cat private/a"), bash("echo new > docs/a"), bash("echo new > src/a")]
    calls.append(call("write", path="docs/b", content=""))
    said = await use(*calls, isolation="scratch", capabilities={"files": grants})
    assert [text.startswith("! ") for text in said] == [True, False, False, True]
    assert folder.read("src/a") == "old\n"
    said = await use(*calls, isolation="worktree", capabilities={"files": grants})
    assert [text.startswith("! ") for text in said] == [True, True, False, True]
    assert [folder.read(f"{name}/a") for name in ("src", "docs")] == ["new\n", "old\n"]


async def test_without_the_sandbox_no_command_runs_in_a_copy(idle_stack, model, folder):
    await idle_stack.add_worker(unsandboxed=True)
    model.script = in_turn(bash("touch a"), "done")
    await idle_stack.run(isolation="scratch")
    assert "Only the sandbox" in model.requests[-1].errors[0]
    assert not (folder.path / "a").exists()


@pytest.mark.parametrize(
    ("by_parent", "by_child", "told"),
    [
        ("mv a p", "mv a c", "a: renamed to c by you, and renamed to p meanwhile"),
        ("rm a", "mv a c", "a: renamed to c by you, and deleted meanwhile"),
        ("mv a p", "rm a", "a: deleted by you, and renamed to p meanwhile"),
        ("mv a same", "mv a same", None),
        ("rm a", "rm a; echo unlike > c", None),
    ],
)
async def test_a_file_that_the_sides_send_to_different_places_is_a_conflict(
    overtaken, folder, model, by_parent, by_child, told
):
    folder.write("a", LINES)
    assert (await overtaken(by_parent, by_child))["status"] == "completed"
    heard = heard_by(model, "CHILD")
    assert told in heard if told else "conflict: " not in heard


async def test_dependencies_can_be_installed_afresh_while_a_copy_shares_them(overtaken, folder):
    folder.write("node_modules/a", "old")
    await overtaken(
        "rm -r node_modules; mkdir node_modules; echo new > node_modules/a",
        "touch node_modules/.cache/c; cp node_modules/a seen",
    )
    assert folder.read("seen") == "new\n"
    assert not (folder.path / "node_modules/.cache/c").exists()


async def test_a_command_that_cannot_move_shared_dependencies_is_told_why(use, folder):
    folder.write("web/node_modules/a", "")
    assert "can be moved" in (await use(bash("mv web app"), isolation="worktree"))[0]
