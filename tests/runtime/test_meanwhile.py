"""A private copy loses nothing to renames, and its git is right whatever the user does meanwhile."""

import subprocess

import pytest

from support.model import bash, by_task

pytestmark = pytest.mark.usefixtures("either_kind_of_copy")
LINES = "".join(f"line {n}\n" for n in range(30))


@pytest.fixture
def meanwhile(stack, model, folder):
    async def meanwhile(by_actor, by_user, *later):
        """The user's command runs after the isolated actor's first, and before its later steps."""
        steps = [step if step == "ok" else bash(step) for step in (*later, "ok")]

        def after_the_user(request):
            subprocess.run(by_user, shell=True, check=True, cwd=folder.path)
            return steps[0]

        model.script = by_task(WORK=[bash(by_actor), after_the_user, *steps[1:], "ok"])
        await stack.run("WORK", isolation="worktree")
        return model.requests[-1].heard

    return meanwhile


RENAME = "mv old new; sed -i 's/line 20/renamer/' new/f"


@pytest.mark.parametrize("order", [1, -1], ids=["the actor renames", "the user renames"])
async def test_an_edit_follows_a_rename(meanwhile, folder, order):
    folder.repository({"old/f": LINES})
    heard = await meanwhile(*[RENAME, "sed -i 's/line 10/editor/' old/f"][::order])
    assert folder.read("new/f") == LINES.replace("line 20", "renamer").replace("line 10", "editor")
    assert not (folder.path / "old").exists()
    assert "conflict" not in heard


@pytest.mark.parametrize("order", [1, -1], ids=["the actor renames", "the user renames"])
async def test_a_conflict_in_a_renamed_file_is_marked_at_its_new_path(meanwhile, folder, order):
    folder.repository({"old/f": LINES})
    commands = [RENAME, "sed -i 's/line 20/editor/' old/f"][::order]
    heard = await meanwhile(*commands, "ok", "sed -i -E '/^(<{7}|={7}|>{7})/d' new/f")
    assert "- new/f, at line 21\n" in heard
    assert "old/f" not in heard
    assert {"renamer", "editor"} < set(folder.read("new/f").split())


async def test_an_edit_does_not_follow_a_file_to_where_git_ignores_it(meanwhile, folder):
    folder.repository({"f": LINES, ".gitignore": "*.bak\n"})
    heard = await meanwhile("echo more >> f", "mv f f.bak")
    assert "- f\n" in heard
    assert (folder.read("f"), folder.read("f.bak")) == (f"{LINES}more\n", LINES)


@pytest.mark.parametrize("command", ["mv app moved", "rm -r app"])
async def test_ignored_files_stay_when_their_gitignore_goes(meanwhile, folder, command):
    folder.repository({"app/code": "x", "app/.gitignore": "*.db\ndata/\n"})
    ignored = [folder.write(name, "precious") for name in ("app/my.db", "app/data/set")]
    await meanwhile(command, "true")
    assert [folder.read(name) for name in ignored] == ["precious", "precious"]
    assert not (folder.path / "app/code").exists()


async def test_git_in_a_copy_goes_by_the_commit_and_index_that_it_was_taken_at(meanwhile, folder):
    folder.repository({"a": "a\n", "b": "b\n"})
    folder.git("add", folder.write(".env", "KEY=staged-secret\n"))
    commit = "git -c user.name=U -c user.email=u@localhost commit -qm user"
    heard = await meanwhile(
        "echo actor >> a; git branch --show-current",
        f"git rm -q --cached .env; echo user | tee b > c; git add b c; {commit}",
        "echo status:; git status --short; echo end; git diff --cached",
    )
    assert "\nmain\nstatus:\n M a\nend" in heard
    assert "staged-secret" not in heard
