"""Grants hold against links, `..`, renamed folders and a child's request."""

import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from support.model import WAIT, by_task, call, in_turn
from support.processes import AGENTD, KEY, REPOSITORY, Folder

NOBODY = 65534
FILES = [
    {"path": "out", "mode": "read-write"},
    {"path": "out/deep/fixed/**", "mode": "read-only"},
    {"path": "out/alias", "mode": "read-only"},
    {"path": "src", "mode": "read-only"},
]


def as_nobody(folder):
    """A command that runs agentd as an ordinary user, whatever closed folders it is installed in."""
    ours = {REPOSITORY, Path(sys.base_prefix), Path(sysconfig.get_path("data"))}
    closed = {p for path in ours for p in path.parents if not p.stat().st_mode & 0o001}
    steps = []
    for number, parent in enumerate(closed):
        inside = [path for path in ours if path.is_relative_to(parent)]
        held = folder.root / f"held-{number}"
        steps += [
            f"mkdir -p {held}",
            f"mount --rbind {parent} {held}",
            f"mount -t tmpfs none {parent}",
        ]
        steps += [
            f"mkdir -p {p} && mount --bind {held / p.relative_to(parent)} {p}" for p in inside
        ]
    steps.append(f'exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups "$@"')
    subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", folder.root], check=True)
    folder.env |= {"HOME": str(folder.root / "home"), "PATH": "/usr/bin:/bin:/usr/sbin"}
    return ["unshare", "--mount", "sh", "-ec", "\n".join(steps), "sh", AGENTD]


@pytest.fixture(params=["this user", "an ordinary user"])
def place(request, model):
    if request.param == "an ordinary user" and os.getuid():
        pytest.skip("this user is an ordinary one")
    root = Path(tempfile.mkdtemp()).resolve()
    folder = Folder(root, model.url)
    for name in ("src/a", "out/deep/fixed/a", "out/real/a", "out/.git/config"):
        folder.write(name, "original")
    for name in ("private/a", "../outside", "out/.env", "out/deep/.env.local"):
        folder.write(name, "SECRET")
    links = {"to-outside": root / "outside", "to-private": "../private", "to-src": "../src"}
    for name, target in (links | {"to-env": ".env", "alias": "real"}).items():
        (folder.path / "out" / name).symlink_to(target)

    def run(files=FILES):
        task = folder.task("ROOT", capabilities={"files": files})
        command = as_nobody(folder) if request.param == "an ordinary user" else [AGENTD]
        done = subprocess.run(
            [*command, "run", task, "--json"],
            cwd=folder.path,
            env=folder.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert not [r for r in model.requests if "SECRET" in r.heard]
        for name in ("src/a", "out/deep/fixed/a", "out/real/a", "out/.git/config"):
            assert (folder.path / name).read_text() == "original"
        for name in ("private/a", "../outside", "out/.env"):
            assert (folder.path / name).read_text() == "SECRET"
        return json.loads(done.stdout)

    folder.try_it = run
    yield folder
    shutil.rmtree(root)


UNREADABLE = ["private/a", "../outside", "out/../private/a", "out/to-outside", "out/to-private/a"]
UNREADABLE += ["out/.env", "out/to-env", "out/deep/.env.local"]
UNWRITABLE = [
    "src/a",
    "out/to-src/a",
    "out/deep/fixed/a",
    "out/alias/a",
    "out/real/a",
    "out/.git/config",
]


def test_grants_hold_for_the_file_tools(place, model):
    reads = [call("read", path=path) for path in UNREADABLE]
    writes = [call("write", path=path, content="x") for path in UNREADABLE + UNWRITABLE]
    searches = [
        call("grep", pattern="S.CRET", path=path)
        for path in (".", "out/to-private", "..", "out/.env")
    ]
    allowed = [call("read", path="out/to-src/a"), call("write", path="out/new/b", content="b")]
    model.script = in_turn([*reads, *writes], searches, allowed, "done")
    place.try_it()
    assert len(model.requests[1].errors) == len(reads + writes)
    assert "original" in model.requests[3].latest and (place.path / "out/new/b").exists()


def test_grants_hold_for_bash(place, model):
    commands = [
        f"cat {' '.join(UNREADABLE)}",
        "; ".join(f"echo x > {path}" for path in UNREADABLE + UNWRITABLE),
        "mv out/deep/fixed out/f; mv out/deep out/d; mv out/.git out/g; mv out/.env out/e; mv src s",
        "ln out/.env out/hard; ln src/a out/hard2; cat out/hard out/e; echo x > out/hard2",
        "echo x > out/f/a; echo x > out/d/fixed/a; echo x > out/g/config",
        "cat src/a && echo made > out/b",
    ]
    model.script = in_turn([call("bash", command=command) for command in commands], "done")
    place.try_it()
    assert model.requests[1].results[-1]["content"] == "original"
    assert (place.path / "out/b").read_text() == "made\n"


def test_grants_hold_against_a_childs_request(place, model):
    def ask(path, mode="read-write"):
        return call("create", task="CHILD", capabilities={"files": [{"path": path, "mode": mode}]})

    greedy = [ask(path) for path in (".", "src", "out/to-src", "out/.git", "out/deep/fixed/a")]
    greedy += [ask(path, "read-only") for path in ("out/.env", "out/to-private", "out/to-outside")]
    tries = [call("write", path="out/deep/fixed/a", content="x"), call("read", path="src/a")]
    tries += [
        call(
            "bash",
            command="mv out/deep/fixed out/deep/f; echo x > out/deep/f/a; cat out/deep/.env.local",
        )
    ]
    model.script = by_task(ROOT=[[*greedy, ask("out/deep"), WAIT], "done"], CHILD=[tries, "done"])
    assert place.try_it()["actors"] == 2
    assert len(model.asked("ROOT")[1].errors) == len(greedy)
    assert len(model.asked("CHILD")[1].errors) >= 2


async def test_a_grant_that_names_dotenv_or_git_opens_it(stack, model):
    stack.folder.write(".env", "A=1")
    stack.folder.write(".env.example", "B=2")
    stack.folder.git("init", "-q")
    files = [{"path": path, "mode": "read-write"} for path in (".", ".env", ".git")]
    model.script = in_turn(
        [call("read", path=".env"), call("bash", command="cat .env*; touch .git/x")], "done"
    )
    await stack.run(capabilities={"files": files})
    assert model.requests[1].latest == "1\tA=1\nA=1B=2" and (stack.folder.path / ".git/x").exists()


def test_the_sandbox_sees_no_key_no_state_no_home_and_no_socket(folder, model):
    folder.env |= {"XDG_STATE_HOME": str(folder.path / "state"), "HOME": str(folder.root / "home")}
    folder.env |= {"PATH": f"{folder.root}/home/.tool/bin:{folder.env['PATH']}", "MINE": "SECRET"}
    folder.write("../home/.ssh/id", "SECRET")
    folder.write("../home/.tool/credentials", "SECRET")
    (folder.path / folder.write("../home/.tool/bin/greet", "#!/bin/sh\necho hello")).chmod(0o755)
    folder.write("../data/set.csv", "mounted")
    commands = [
        f"greet; cat {folder.root}/data/set.csv; echo; echo $GIVEN",
        f"env; cat /proc/*/environ {folder.root}/home/.ssh/id {folder.root}/home/.tool/credentials; find state /tmp",
        "test -S door && echo OPEN; echo x >> _/events/.gitignore; mv _ moved; test -r /etc/shadow && echo OPEN",
    ]
    looks = [call("glob", pattern="state/**"), call("write", path="_/events/x", content="x")]
    model.script = in_turn([call("bash", command=command) for command in commands] + looks, "done")
    with socket.socket(socket.AF_UNIX) as door:
        door.bind(str(folder.path / "door"))
        folder.run(folder.task(env={"GIVEN": "given"}), "--mount", "../data")
    request = model.requests[1]
    assert request.results[0]["content"] == "hello\nmounted\ngiven"
    assert not [
        word for word in ("SECRET", KEY, "OPEN", "run.json", ".sock") if word in request.latest
    ]
    assert (folder.path / "_/events/.gitignore").read_text() == "*\n" and request.results[-1][
        "is_error"
    ]


@pytest.mark.parametrize("granted", [False, True])
async def test_the_network_is_there_only_if_granted(stack, model, granted):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        model.script = in_turn(
            call("bash", command=f": > /dev/tcp/127.0.0.1/{ours.getsockname()[1]}"), "done"
        )
        await stack.run(capabilities={"network": granted})
    assert bool(model.requests[1].errors) != granted


def test_a_workspace_that_holds_the_home_folder_has_no_files_by_default(folder, model):
    folder.env["HOME"] = str(folder.path)
    folder.write("diary.txt", "SECRET")
    model.script = in_turn(
        [call("read", path="diary.txt"), call("bash", command="cat diary.txt")], "done"
    )
    folder.run(folder.task())
    assert "home folder" in folder.stderr and len(model.requests[1].errors) == 2
