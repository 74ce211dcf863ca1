"""The file tools and the shell do their jobs."""

import os
import subprocess
import sys
import sysconfig
import threading

import pytest

from support.model import Say, bash, by_task, call, in_turn
from support.processes import processes_naming
from support.stack import soon


async def test_read_gives_numbered_lines_and_says_how_to_go_on(use, folder):
    folder.write("a.txt", "\ufeffone\r\ntwo\r\nthree")
    folder.write("b.bin", b"\0\1")
    os.mkfifo(folder.path / "pipe")
    paths = ("b.bin", "pipe", ".", "gone")
    told = await use(
        call("read", path="a.txt", limit=2),
        call("read", path=str(folder.path / "a.txt"), offset=3),
        *(call("read", path=p) for p in paths),
    )
    assert told[:2] == ["1\tone\n2\ttwo\n[Lines 1 to 2 of 3. Read on with offset 3.]", "3\tthree"]
    assert all(text.startswith("! ") for text in told[2:])


async def test_edit_keeps_line_ends_other_bytes_and_the_mode(use, folder):
    path = folder.path / folder.write("a.sh", b"caf\xe9\r\none\r\ntwo\r\n")
    path.chmod(0o751)
    await use(call("edit", path="a.sh", old="one\ntwo", new="1\n2\\1"))
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"caf\xe9\r\n1\r\n2\\1\r\n", 0o751)


async def test_edit_says_why_it_did_not_match(use, folder):
    folder.write("a.py", "x = 1\nif x:\n\treturn total\nx = 1\n")
    olds = ("x = 1", "if x:\n    return total", "\treturn totals")
    twice, spaces, near = await use(*(call("edit", path="a.py", old=old, new="") for old in olds))
    assert "lines 1, 4" in twice and "white space" in spaces and "line 3" in near


async def test_write_refuses_to_replace_what_a_sibling_has_changed(stack, model):
    path = stack.folder.path / stack.folder.write("a.txt", "one\ntwo\n")

    def after_a_change(request):
        path.write_text("one\nthe sibling's\n")
        return [call("edit", path="a.txt", old="one", new="1"), write]

    look, write = call("read", path="a.txt"), call("write", path="a.txt", content="mine")
    model.script = by_task(Go=[look, after_a_change, [look, write, write], "done"])
    await stack.run()
    assert "the sibling's" in model.requests[3].latest and len(model.requests[3].errors) == 1
    assert "has changed" in model.requests[2].errors[0] and path.read_text() == "mine"


async def test_searches_honour_gitignore_and_skip_binary_files(use, folder):
    folder.write(".gitignore", "*.log\n!keep.log\n/build/\ndocs/*.tmp\n")
    folder.write("src/.gitignore", "gen\n")
    hidden = ["a.log", "build/b.py", "src/gen/c.py", "docs/d.tmp", ".git/e"]
    shown = ["keep.log", "src/build/f.py", "src/g.py", "top.py"]
    for name in hidden + shown:
        folder.write(name, "hay\r\nneedle\r\n")
    folder.write("binary", b"needle\0")
    found, deep, flat, asked = await use(
        call("grep", pattern="^ne+dle$"),
        call("glob", pattern="src/**/*.{py,md}"),
        call("glob", pattern="*.py"),
        call("grep", pattern="needle", path="build"),
    )
    assert found.splitlines() == [f"{name}:2:needle" for name in shown]
    assert (deep, flat, asked) == ("src/build/f.py\nsrc/g.py", "top.py", "build/b.py:2:needle")


async def test_a_runaway_pattern_is_a_tool_error(use, folder):
    folder.write("a.txt", "a" * 60 + "!")
    [told] = await use(call("grep", pattern=r"^(a|aa|(a))*\2\1$"))
    assert "took too long" in told


@pytest.mark.parametrize("unsandboxed", [False, True])
async def test_a_command_never_hangs_floods_or_lingers(idle_stack, model, unsandboxed):
    await idle_stack.add_worker(unsandboxed=unsandboxed)
    mark = f"{os.getpid()}.{int(unsandboxed)}1"
    commands = [
        bash("cat"),
        bash(f"sleep {mark} & echo started"),
        bash(f"trap '' TERM; sleep {mark}", timeout=0.3),
    ]
    model.script = in_turn([*commands, bash("yes | head -c 30000000; exit 4")], "done")
    await idle_stack.run()
    nothing, started, stopped, flood = (r["content"] for r in model.requests[1].results)
    assert (nothing, started) == ("[No output.]", "started") and "timeout" in stopped
    assert len(flood) < 50_000 and flood.endswith("[exit status 4]")
    await soon(lambda: not processes_naming(f"sleep\0{mark}"))


async def test_cancel_stops_a_command(stack, model):
    mark = f"{os.getpid()}.2"
    model.script = in_turn(bash(f"setsid sleep {mark} & sleep {mark}"))
    run = await stack.submit()
    await soon(lambda: len(processes_naming(f"sleep\0{mark}")) == 2)
    await run.cancel()
    await soon(lambda: not processes_naming(f"sleep\0{mark}"))


def test_an_actor_fixes_a_failing_test_under_default_settings(folder, model):
    folder.write("calc.py", "def add(a, b):\n    return a - b\n")
    folder.write(
        "test_calc.py", "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n"
    )
    folder.write(".gitignore", ".venv\n__pycache__\n")
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", ".venv"], cwd=folder.path, check=True
    )
    [packages] = folder.path.glob(".venv/lib/*/site-packages")
    ours = sysconfig.get_path("purelib")
    subprocess.run(
        [
            "cp",
            "-r",
            *(
                f"{ours}/{n}"
                for n in (
                    "pytest",
                    "_pytest",
                    "pluggy",
                    "iniconfig",
                    "packaging",
                    "pygments",
                    "py.py",
                )
            ),
            packages,
        ],
        check=True,
    )
    folder.env["PATH"] = f"{folder.path}/.venv/bin:/usr/bin:/bin"
    folder.git("init", "-q")
    folder.git("add", ".")
    folder.git("commit", "-qm", "first")
    folder.write("notes.txt", "unsaved")
    tests, fix = (
        bash("python -m pytest -q && git status --short"),
        call("edit", path="calc.py", old="a - b", new="sum((a, b))"),
    )
    model.script = in_turn(tests, call("read", path="calc.py"), fix, tests, "Fixed.")
    outcome = folder.run(folder.write("task.md", "Fix the failing test in this repo."))
    assert "1 failed" in model.requests[1].latest
    assert "1 passed" in model.requests[4].latest and "M calc.py" in model.requests[4].latest
    assert outcome["changed_files"] == ["calc.py"]
    assert "+    return sum((a, b))" in folder.agentd("diff", outcome["run_id"])
    folder.agentd("undo", outcome["run_id"])
    assert folder.git("status", "--short").split() == ["??", "notes.txt", "??", "task.md"]


async def test_siblings_edit_one_file_without_losing_each_others_changes(stack, model):
    path = stack.folder.path / stack.folder.write("a.txt", "".join(f"<{n}>" for n in range(20)))
    together = threading.Event()

    def script(request):
        item = request.task.split("|")[1]
        if len(model.requests) == 19:
            together.set()
        return (
            "ok"
            if request.step
            else Say(call("edit", path="a.txt", old=f"<{item}>", new="."), until=together)
        )

    model.script = script
    await stack.flow(
        "steps: [{name: a, for_each: '${{ range(20) }}', prompt: '|${{ item }}|'}]", cost_limit=99
    )
    assert path.read_text() == "." * 20


def test_git_works_in_a_worktree_but_a_written_pointer_opens_nothing(folder, model):
    folder.git("init", "-q")
    folder.git("commit", "-qm", "the subject", "--allow-empty")
    folder.git("worktree", "add", "-q", "../tree")
    folder.write("../forged/.git", f"gitdir: {folder.path}/.git/worktrees/tree")
    model.script = by_task(Go=[bash("git log --format=%s"), "done"])
    for workspace in ("../tree", "../forged"):
        folder.run(folder.task(), "--workspace", workspace)
    assert ["the subject" in request.latest for request in model.requests[1::2]] == [True, False]


async def test_searches_in_a_subfolder_honour_the_repositorys_rules(use, folder):
    folder.git("init", "-q")
    folder.write(".gitignore", "dist/\n/pkg/own.js\n")
    folder.write(".git/info/exclude", "local.js")
    for name in ("dist/a.js", "own.js", "local.js", "[id]/page.js"):
        folder.write(f"pkg/{name}", "")
    told = await use(
        call("glob", pattern="**/*.js"), call("glob", pattern="[id]/*"), workspace="pkg"
    )
    assert told == ["[id]/page.js"] * 2
