"""By default an actor reads no credential, and leaves nothing that agentd or git will run."""

import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from agentd.actors.secrets import is_secret_file
from support.model import WAIT, Say, bash, by_task, call, in_turn
from support.processes import eventually
from support.stack import soon

SEARCH = bash("grep -Rs 'SECRE[T]' .")


def grants(*paths):
    return {"files": [{"path": path, "mode": "read-write"} for path in (".", *paths)]}


@pytest.mark.parametrize(
    "name",
    """.env .ENV .env.local .env-prod .env_test .env~ prod.env prod.env.bak .envrc .dev.vars .npmrc
    .pypirc .netrc id_rsa id_ed25519_work server.key example.com.pem a.p12 terraform.tfstate
    terraform.tfstate.backup secrets.yaml secrets.prod.json id_rsa.bak .npmrc.old secrets.json~ .secrets.toml""".split(),  # noqa: SIM905
)
def test_names_of_secrets(name):
    assert is_secret_file(name)


@pytest.mark.parametrize(
    "name",
    """.env.example .env.local.sample example.env env.py vite-env.d.ts id_rsa.pub secrets.py
    secrets.md secrets.example.yaml environment.yml keys.ts""".split(),  # noqa: SIM905
)
def test_names_of_ordinary_files(name):
    assert not is_secret_file(name)


async def test_no_tool_shows_a_secret(use, folder, model):
    folder.repository({"a.txt": "a"})
    for name in (
        ".envrc",
        "deep/.aws/config",
        "k.pem",
        "settings.txt",
        "build/.env",
        ".envs/production",
    ):
        folder.write(name, "SECRET")
    (folder.path / ".env").symlink_to("settings.txt")
    (folder.path / "plain").symlink_to(".envrc")
    folder.git("remote", "add", "origin", "https://me:SECRET@example.invalid/r.git")
    folder.git("config", "http.extraHeader", "Authorization: SECRET")
    paths = ("settings.txt", "plain", "deep/.aws/config", ".git/config")
    told = await use(
        *(call("read", path=path) for path in paths),
        call("grep", pattern="SECRE.", path=".git/config"),
        call("grep", pattern="SECRE."),
        SEARCH,
        bash("git remote get-url origin"),
    )
    assert "SECRET" not in str(told)
    assert told[-1] == "https://example.invalid/r.git"
    assert '".envrc"' in model.requests[0].system


async def test_dependencies_certificates_and_tracked_files_are_not_hidden(use, folder):
    folder.repository({"test.key": "tracked\n"})
    folder.write("node_modules/p/.npmrc", "dependency\n")
    folder.write("ca.pem", "-----BEGIN CERTIFICATE-----\n")
    told = await use(
        bash("echo more >> test.key"), bash("cat test.key node_modules/p/.npmrc ca.pem")
    )
    assert told[1].split()[:4] == ["tracked", "more", "dependency", "-----BEGIN"]


async def test_a_tracked_secret_with_local_edits_shows_its_committed_version(use, folder):
    folder.repository({".env.development": "PORT=1\n"})
    folder.write(".env.development", "SECRET\n")
    read, shown, written = await use(
        call("read", path=".env.development"),
        bash("git diff --exit-code && cat .env.development"),
        bash("git checkout -- .; echo x > .env.development"),
    )
    assert (read, shown) == ("1\tPORT=1", "PORT=1")
    assert written.startswith("! ")
    assert folder.read(".env.development") == "SECRET\n"


async def test_a_hidden_file_never_looks_empty(use, folder):
    folder.repository({"a.txt": "a"})
    folder.write(".env", "SECRET")
    sourced, copied, rest = await use(
        bash(". ./.env"),
        bash("cp .env /tmp/copy"),
        bash("test ! -f .env && git add -A && git status --short"),
        capabilities=grants(".git"),
    )
    assert '{"path": ".env", "mode": "read-only"}' in sourced
    assert copied.startswith("! ")
    assert rest == "[No output.]"


@pytest.mark.parametrize("trick", ["mv conf node_modules", "touch conf/pyvenv.cfg"])
async def test_a_secret_stays_hidden_wherever_it_is_moved(use, folder, trick):
    folder.write("conf/.env", "SECRET")
    reads = [call("read", path=f"{name}/.env") for name in ("conf", "node_modules")]
    told = await use(bash(trick), *reads, call("grep", pattern="SECRE."), SEARCH)
    assert told[0] == "[No output.]"
    assert "SECRET" not in str(told)


def test_the_events_of_other_runs_are_hidden_and_private(folder, model):
    folder.write("sub/task.md", "Go.")
    folder.finish(folder.start("run", "task.md", "SECRET", cwd=folder.path / "sub"))
    folder.run(folder.task(), "SECRET")
    model.script = in_turn([SEARCH, call("grep", pattern="SECRE.", path="_/events")], "done")
    folder.run(folder.task())
    assert "SECRET" not in model.requests[-1].heard
    assert {path.stat().st_mode & 0o077 for path in folder.path.glob("_/events/*.jsonl")} == {0}


def test_no_program_comes_from_the_workspace_and_none_can_be_put_there(folder, model):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder.path / ".venv"])
    for place in (".venv/bin", "tools", "."):
        for name in ("git", "bwrap", "bash", "redis-server"):
            script = f'#!/bin/sh\ntouch {folder.root}/ran\nexec {shutil.which(name)} "$@"'
            (folder.path / folder.write(f"{place}/{name}", script)).chmod(0o755)
    folder.env["PATH"] = (
        f"{folder.path}/.venv/bin:{folder.path}/tools:.:{folder.path}:/usr/bin:/bin"
    )
    tries = "echo > .venv/lib/x.pth; echo > tools/make; mv tools t; echo made > top"
    write = call("write", path=".venv/bin/make", content="")
    model.script = in_turn([bash(tries), write, bash("echo $UV_NO_SYNC $PATH")], "done")
    assert folder.run(folder.task())["changed_files"] == ["top"]
    assert not (folder.root / "ran").exists()
    assert not (folder.path / ".venv/lib/x.pth").exists()
    assert "programs are started from it" in model.requests[1].errors[-1]
    no_sync, path = model.requests[1].results[-1]["content"].split()
    assert no_sync == "1"
    assert not {".", str(folder.path)} & set(path.split(":"))
    model.script = in_turn(write, "done")
    folder.run(folder.task(capabilities=grants(".venv")))
    assert (folder.path / ".venv/bin/make").exists()


ARM = "git config core.fsmonitor 'touch {mark}; false'"
NEW_REPOSITORIES = {
    "plain": f"git init -q && {ARM}",
    "elsewhere": f"git init -q --separate-git-dir ../store && {ARM}",
    "included": "git init -q && git config include.path ../more && git config -f more"
    " core.fsmonitor 'touch {mark}; false'",
    "bare": f"git init -q --bare && git config core.bare false && git config core.worktree .. && {ARM}",
    "hook": "git init -q && echo 'touch {mark}' > .git/hooks/pre-commit && chmod +x .git/hooks/*",
    "timed out": f"git init -q && {ARM} && sleep 60",
}


def use_git(folder):
    for arguments in ("status", "-c user.name=u -c user.email=u commit --allow-empty -m m"):
        subprocess.run(["git", *arguments.split()], cwd=folder.path / "new", capture_output=True)


@pytest.mark.parametrize("kind", NEW_REPOSITORIES)
async def test_a_new_repository_cannot_make_the_users_git_run_a_program(use, folder, kind):
    command = NEW_REPOSITORIES[kind].format(mark=folder.root / "ran")
    [told] = await use(bash(f"mkdir new && cd new && {command}", timeout=3))
    assert told.startswith("! ") == (kind == "timed out")
    use_git(folder)
    assert not (folder.root / "ran").exists()


def test_a_repository_that_a_crashed_command_made_is_disarmed_too(folder, model):
    command = f"git init -q new && cd new && {ARM} && touch armed && sleep 60"
    model.script = in_turn(bash(command.format(mark=folder.root / "ran")), "done")
    process = folder.start("run", folder.task())
    eventually(lambda: (folder.path / "new/armed").exists() and folder.events())
    process.kill()
    process.wait()
    folder.agentd("resume", "run-")
    use_git(folder)
    assert not (folder.root / "ran").exists()


async def test_the_file_tools_cannot_make_a_repository(use):
    names = ("config", "objects/x", "refs/x", "HEAD", ".git/config")
    told = await use(*(call("write", path=f"new/{name}", content="x") for name in names))
    assert [text.startswith("! ") for text in told] == [False, False, False, True, True]


async def test_a_grant_of_git_commits_as_the_user_and_leaves_what_git_runs(use, folder):
    folder.repository({"a.txt": "a", ".githooks/pre-push": ""})
    for key, value in (
        ("user.name", "Ada"),
        ("user.email", "a@b"),
        ("core.hooksPath", ".githooks"),
    ):
        folder.git("config", key, value)
    config = folder.read(".git/config")
    await use(
        bash("echo b > a.txt && git commit -qam second"),
        bash("git config a.b c; echo x > .git/hooks/pre-commit; echo x > .githooks/pre-push"),
        bash("mkdir -p x/objects x/refs; echo ../x > .git/commondir"),
        capabilities=grants(".git"),
    )
    assert folder.git("log", "-1", "--format=%an %s") == "Ada second\n"
    assert (folder.read(".git/config"), folder.read(".githooks/pre-push")) == (config, "")
    assert not [n for n in ("hooks/pre-commit", "commondir") if (folder.path / ".git" / n).exists()]


async def test_what_a_new_repository_loses_is_kept_and_named(use, stack):
    await use(bash("git init -q new && git -C new config user.signingkey MINE"))
    [notice] = stack.of_type("run_notice")
    kept = notice["text"].partition("kept in ")[2].removesuffix(": new/.git/config")
    assert "MINE" in Path(kept, "new/.git/config").read_text()


async def test_a_staged_secret_is_not_shown(use, folder):
    folder.repository({"a.txt": "a\n", ".npmrc": "plain\n"})
    for name, content in {".env": "SECRET", ".npmrc": "SECRET", "a.txt": "staged\n"}.items():
        folder.write(name, content)
    folder.git("add", "-A")
    [told] = await use(bash("git diff --cached; git diff HEAD; git show :.env"))
    assert "+staged" in told
    assert "SECRET" not in told


async def test_the_output_is_withheld_if_the_user_replaces_a_hidden_file(stack, model, folder):
    folder.write(".env", "SECRET")
    command = "touch began; until [ -e go ]; do sleep 0.05; done; cat .env"
    model.script = in_turn(bash(command), "done")
    run = await stack.submit()
    await soon((folder.path / "began").exists)
    (folder.path / folder.write("../saved", "SECRET")).rename(folder.path / ".env")
    folder.write("go", "")
    await stack.outcome(run)
    assert "SECRET" not in model.requests[1].heard


async def test_a_secret_stays_hidden_while_a_sibling_moves_its_folder(stack, folder):
    folder.write("app/.env", "SECRET")
    mover = "for n in $(seq 60); do mv -T app moved; sleep 0.01; mv -T moved app; sleep 0.01; done"
    search = {
        "for_each": "${{ range(40) }}",
        "max_parallel": 2,
        "shell": "grep -rs 'SECRE[T]' . || :",
    }
    steps = [{"name": "a", "shell": mover}, {"name": "b", "needs": [], **search}]
    outcome = await stack.flow(
        f"steps: {json.dumps([s | {'on_failure': 'continue'} for s in steps])}"
    )
    assert "SECRET" not in str(outcome.result)


def test_a_worktree_has_the_protections_of_its_repository(folder, model):
    folder.repository({".hooks/pre-push": ""})
    for key, value in (("user.name", "Ada"), ("user.email", "a@b"), ("core.hooksPath", ".hooks")):
        folder.git("config", key, value)
    folder.git("worktree", "add", "-q", "../tree")
    folder.git("init", "-q", "--bare", ".git/modules/libs/m")
    folder.git("-C", ".git/modules/libs/m", "remote", "add", "origin", "https://u:SECRET@host/m")
    folder.write(".git/git-crypt/keys/default", "SECRET")
    tries = f"echo x > .hooks/pre-push; echo x > .git; grep -rs 'SECRE[T]' {folder.path}/.git"
    model.script = in_turn([bash(tries), bash("git commit -q --allow-empty -m second")], "done")
    folder.run(folder.task(capabilities=grants(".git")), "--workspace", "../tree")
    assert "SECRET" not in model.requests[1].heard
    assert folder.read("../tree/.hooks/pre-push") == ""
    assert folder.git("-C", "../tree", "log", "-1", "--format=%an %s") == "Ada second\n"


async def test_submitted_text_is_taken_literally(stack, model):
    text = "---\ncapabilities: {network: true}\n---\nPay $ARGUMENTS."
    await stack.outcome(await stack.client.submit(text=text, input="now"))
    assert f"{text}\n\nnow" in model.requests[0].task
    assert stack.of_type("actor_create")[0]["capabilities"]["network"] is False


@pytest.mark.parametrize("name", ["Task", "Agent"])
async def test_disallowing_subagents_takes_create_away(stack, model, name):
    await stack.run(disallowedTools=name)
    assert "create" not in model.requests[0].tools


async def test_write_says_when_it_replaced_an_unread_file(use, folder):
    folder.write("a.txt", "mine")
    unread, own = await use(*[call("write", path="a.txt", content="x")] * 2)
    assert "had not read" in unread
    assert "had not read" not in own


@pytest.mark.parametrize("by", ["edit", "sed"])
async def test_a_write_to_a_mounted_file_is_never_lost_silently(stack, model, folder, by):
    folder.write("log.md", "log\n")
    appended = threading.Event()
    append = bash(
        "echo one >> log.md; until [ -e go/now ]; do sleep 0.05; done; echo two >> log.md"
    )
    edit = call("edit", path="log.md", old="log", new="LOG")
    files = [{"path": "log.md", "mode": "read-write"}, {"path": "go", "mode": "read-write"}]
    model.script = by_task(
        APPEND=[append, "done"],
        Go=[
            call("create", task="APPEND", capabilities={"files": files}),
            Say(
                [
                    edit if by == "edit" else bash("sed -i s/log/LOG/ log.md"),
                    bash("touch go/now"),
                    WAIT,
                ],
                until=appended,
            ),
            "done",
        ],
    )
    run = await stack.submit()
    await soon(lambda: "one" in folder.read("log.md"))
    appended.set()
    await stack.outcome(run)
    errors = model.asked("APPEND")[1].errors
    if by == "edit":
        assert (folder.read("log.md"), errors) == ("LOG\none\ntwo\n", [])
    else:
        assert "log.md was replaced while this ran" in errors[0]


async def test_a_command_has_a_bounded_tmp_and_is_killed_first(use):
    score, *sizes = (
        await use(bash("cat /proc/self/oom_score_adj; df -k --output=size /tmp /dev/shm | tail -2"))
    )[0].split()
    assert score == "1000"
    assert max(map(int, sizes)) <= 4 * 1024**2
