"""A run with `--branch` works on HEAD, commits on a new branch, and leaves everything else."""

import json
import os

import pytest

from support import trees
from support.model import WAIT, bash, call, in_turn
from support.processes import REPOSITORY


@pytest.fixture
def project(folder):
    folder.repository({"a": "a\n", "sub/b": "b\n", "gone": "x", ".gitignore": "*.local\n"})
    folder.git("config", "user.name", "Some User")
    folder.git("config", "user.email", "user@localhost")
    return folder


def changes_on(project, branch):
    return project.git("diff", "--name-status", f"main...{branch}").split()


def test_it_starts_from_head_and_leaves_files_index_and_branch_alone(project, model):
    for name in ("a", "untracked", "x.local", ".env"):
        project.write(name, "mine\n")
    project.git("add", "a")
    for hook in ("pre-commit", "reference-transaction", "post-index-change"):
        (project.path / project.write(f".git/hooks/{hook}", "#!/bin/sh\ntouch hooked")).chmod(0o755)
    project.git("config", "filter.armed.clean", f"touch {project.path}/filtered; cat")
    work = "echo run >> a; rm gone; echo 'a filter=armed' > .gitattributes; echo run > x.local"
    look = bash("git status --short; ls; cat x.local .env")
    model.script = in_turn(look, bash(work), "done")
    task = project.task("# Mend it.\n\nAll of it.")

    def state():
        files = {p: v for p, v in trees.picture(project.path).items() if not p.startswith(".git/")}
        return files, project.read(".git/HEAD"), (project.path / ".git/index").read_bytes()

    before = state()
    outcome = project.run(task, "--branch", "fix/it")
    assert state() == before
    seen = ["a", "gone", "sub", "task.md", "x.local", "mine", "cat: .env: Permission denied"]
    assert [line for line in model.requests[1].latest.splitlines() if line != "_"][:7] == seen
    assert changes_on(project, "fix/it") == ["A", ".gitattributes", "M", "a", "D", "gone"]
    assert project.git("show", "fix/it:a") == "a\nrun\n"
    assert project.git("log", "-1", "--format=%an %cn", "fix/it") == "Some User Some User\n"
    assert outcome["changed_files"] == [".gitattributes", "a", "gone"]
    assert outcome["branch"] == "fix/it"
    assert project.git("log", "-1", "--format=%s", "fix/it") == "Mend it\n"
    assert "git merge fix/it" in project.agentd("show", outcome["run_id"])
    assert "+run" in project.agentd("diff", outcome["run_id"])
    project.agentd("undo", outcome["run_id"])
    assert state() == before


def test_only_the_skills_that_the_branch_has_are_offered(project, model):
    project.repository({".claude/skills/committed/SKILL.md": "One."})
    project.write(".claude/skills/untracked/SKILL.md", "Two.")
    model.script = in_turn("done")
    project.run(project.task(), "--branch", "fix")
    assert "skills/committed" in model.requests[0].system
    assert "skills/untracked" not in model.requests[0].system


def test_the_user_can_commit_meanwhile_and_continue_adds_to_the_branch(project, model):
    ask = [call("send", to="human", payload="Go on?"), WAIT]
    model.script = in_turn(bash("touch new"), ask, bash("git status --short"), "done")
    paused = project.run(project.task(), "--branch", "fix", code=3)
    project.write("a", "mine\n")
    project.git("commit", "-qam", "mine")
    project.agentd("send", paused["root_id"], "yes")
    project.run(paused["run_id"], command="resume")
    assert model.requests[-1].latest == "?? new"
    assert changes_on(project, "fix") == ["A", "new"]
    model.script = in_turn(bash("cp new more"), "done")
    project.run(paused["run_id"], "More.", command="continue")
    assert changes_on(project, "fix") == ["A", "more", "A", "new"]


def test_a_failed_run_makes_no_branch_and_its_retry_keeps_the_files_of_its_steps(project):
    steps = [{"name": "a", "shell": "echo $RANDOM > made"}, {"name": "b", "shell": "cp made again"}]
    steps[1]["shell"] += "; git config user.name | grep -q Other"
    flow = project.write("flow.yaml", json.dumps({"steps": steps}))
    failed = project.run(flow, "--branch", "fix", code=1)
    assert project.git("branch", "--list", "fix") == ""
    assert "b/made" in project.agentd("diff", failed["run_id"])
    project.git("config", "user.name", "Other")
    project.git("branch", "fix")
    refused = project.run(failed["run_id"], command="retry", code=1)
    project.git("branch", "-d", "fix")
    project.run(refused["run_id"], command="retry")
    assert changes_on(project, "fix") == ["A", "again", "A", "made"]


def test_a_subfolder_with_converted_line_ends_in_a_cluster(project, cluster):
    project.write(".gitattributes", "b text eol=crlf\n")
    project.git("add", ".gitattributes")
    project.git("commit", "-qm", "line ends")
    cluster.service("worker")
    command = "grep -q $'\\r' b; printf 'more\\r\\n' >> b; touch x.local"
    steps = [{"name": "a", "shell": command, "isolation": "worktree"}]
    flow = project.write("flow.yaml", json.dumps({"workspace": "sub", "steps": steps}))
    project.run(flow, "--branch", "fix")
    assert changes_on(project, "fix") == ["M", "sub/b"]
    assert project.git("cat-file", "-s", "fix:sub/b") == "7\n"


@pytest.mark.parametrize(
    ("name", "attributes", "complaint"),
    [
        ("main", "", "exists"),
        ("main/x", "", "exists"),
        ("a b", "", "cannot name a branch"),
        ("fix", "gone filter=lfs", '"lfs"'),
    ],
)
def test_it_is_refused_before_anything_is_spent(project, model, name, attributes, complaint):
    project.write(".gitattributes", attributes)
    project.agentd("run", project.task(), "--branch", name, code=2)
    assert complaint in project.stderr
    assert not model.requests


def test_the_migration_example_runs_with_its_script(folder):
    example = REPOSITORY / "examples/migration"
    modules = (example / "project").glob("*.py")
    folder.repository({module.name: module.read_text() for module in modules})
    folder.git("config", "user.name", "Some User")
    folder.git("config", "user.email", "user@localhost")
    options = ["--branch", "logging", "--script", str(example / "script.yaml")]
    outcome = folder.run(str(example / "workflow.yaml"), *options)
    assert outcome["cost_usd"] == 0
    assert folder.git("grep", "-l", "import logging", "logging").count("\n") == 6
    assert folder.git("status", "--short") == ""
    assert [
        e for e in folder.events(kind="actor_send") if e["payload_summary"].startswith("verify")
    ]


def shell_steps(project, *commands):
    steps = [{"name": f"s{n}", "shell": command} for n, command in enumerate(commands)]
    return project.write("flow.yaml", json.dumps({"steps": steps}))


def test_a_retry_also_keeps_what_its_steps_built_and_installed(project):
    project.repository({".gitignore": "*.local\nbuild\nnode_modules\n"})
    made = "x.local build/out node_modules/package"
    make = f"mkdir build node_modules; echo made | tee {made} > a"
    use = f"git config user.name | grep -q Other; cat {made} > seen"
    failed = project.run(shell_steps(project, make, use), "--branch", "fix", code=1)
    project.git("config", "user.name", "Other")
    project.run(failed["run_id"], command="retry")
    assert changes_on(project, "fix") == ["M", "a", "A", "seen"]
    assert project.git("show", "fix:seen") == "made\n" * 3
    assert "+made" in project.agentd("diff", failed["run_id"])


def test_it_has_nothing_untracked_and_keeps_a_submodule_that_is_not_set_up(project):
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    project.git("commit", "-qm", "a submodule")
    (project.path / "module").mkdir()
    for clone in ("clone", "clone.local"):
        project.git("init", "-q", clone)
        project.write(f"{clone}/file", "mine")
    project.write(".gitignore", "*.local\nnotes\n")
    project.write("notes", "private\n")
    work = "ls -d clone* > seen; echo run >> notes; touch module/file || true"
    project.run(shell_steps(project, work), "--branch", "fix")
    assert changes_on(project, "fix") == ["A", "notes", "A", "seen"]
    assert project.git("show", "fix:notes", "fix:seen") == "run\nclone.local\n"


def test_continue_edits_a_file_that_only_the_branch_tracks(project, model):
    project.repository({"sub/kept.local": "one\n"})
    model.script = in_turn(bash("mv sub moved"), "done")
    first = project.run(project.task(), "--branch", "fix")
    model.script = in_turn(bash("echo two >> moved/kept.local"), "done")
    project.run(first["run_id"], "More.", command="continue")
    assert project.git("show", "fix:moved/kept.local") == "one\ntwo\n"


def test_it_follows_the_users_global_settings(project, model):
    config = project.root / "gitconfig"
    config.write_text('[core]\nautocrlf = input\n[filter "lfs"]\nclean = cat\n')
    project.env["GIT_CONFIG_GLOBAL"] = str(config)
    flow = shell_steps(project, "printf 'x\\r\\n' > new")
    project.run(flow, "--branch", "fix")
    assert project.git("cat-file", "-s", "fix:new") == "2\n"
    project.repository({".gitattributes": "# a filter=lfs\n*.psd filter=lfs -text\n"})
    project.agentd("run", flow, "--branch", "other", code=2)
    assert '*.psd needs the filter "lfs"' in project.stderr


def test_what_was_built_from_uncommitted_work_is_out_of_date_on_the_branch(project):
    for name in ("a", "out.local"):
        project.write(name, "mine\n")
    os.utime(project.path / "gone", (1_600_000_000, 1_600_000_000))
    project.run(
        shell_steps(project, "[ a -nt out.local ] && [ gone -ot out.local ]"), "--branch", "b"
    )


def test_a_build_folder_that_one_step_stops_ignoring_is_ordinary_for_the_next(project):
    project.repository({".gitignore": "dist/\n"})
    project.write("dist/old", "")
    commands = {"one": ": > .gitignore", "two": "touch dist/new"}
    steps = [{"name": n, "shell": c, "isolation": "worktree"} for n, c in commands.items()]
    project.run(project.write("flow.yaml", json.dumps({"steps": steps})), "--branch", "fix")
    assert changes_on(project, "fix") == ["M", ".gitignore", "A", "dist/new"]
