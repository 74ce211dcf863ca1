"""`glob` and `grep` see what git sees, and take what models expect."""

import pytest

from support.model import call


async def test_grep_takes_a_glob_a_case_context_and_a_kind_of_output(use, folder):
    folder.write("src/a.py", "1\nhit\n3\nhit hit\n5\n6\n7\nhit\n")
    folder.write("src/deep/b.md", "HIT\n")
    told = await use(
        call("grep", pattern="hit", context=1),
        call("grep", pattern="hit", ignore_case=True, output="count"),
        call("grep", pattern="hit", ignore_case=True, output="files", glob="*.{md,txt}"),
        call("grep", pattern="hit", ignore_case=True, output="files", glob="!*.md"),
        call("grep", pattern="HIT", path="src", glob="deep/*"),
        call("grep", pattern="HIT", path="src", glob="src/**/*.md"),
    )
    around = ["-1-1", ":2:hit", "-3-3", ":4:hit hit", "-5-5", "--", "-7-7", ":8:hit"]
    assert told[0].replace("src/a.py", "").splitlines() == around
    assert told[1:4] == ["src/a.py:3\nsrc/deep/b.md:1", "src/deep/b.md", "src/a.py"]
    assert told[4:] == ["src/deep/b.md:1:HIT"] * 2


async def test_glob_takes_a_path(use, folder):
    for name in ("a.py", "app/[id]/b.py", "app/[id]/deep/c.py"):
        folder.write(name, "")
    flat, deep, absolute, missing, too_many = await use(
        call("glob", pattern="*.py", path="app/[id]"),
        call("glob", pattern="deep/**/*.py", path=str(folder.path / "app/[id]")),
        call("glob", pattern=f"{folder.path}/*.py"),
        call("glob", pattern="*", path="gone"),
        call("glob", pattern="{1..5000}"),
    )
    assert (flat, deep, absolute) == ("app/[id]/b.py", "app/[id]/deep/c.py", "a.py")
    assert missing == "! gone is not a folder."
    assert too_many.startswith("! The glob cannot be used")


@pytest.mark.filterwarnings("ignore:Possible nested set")
async def test_searches_find_the_files_that_git_lists(use, folder):
    rules = "node_modules/\n!src/\nlib/\n*.log\n!keep.log\n/out/*\n!/out/kept\n**/cache/**\n[\n[z-a]\nbad\\\n\\#a\n[[:digit:]]x\n"
    tracked = {"src/lib/util.ts": "needle", "old.log": "needle", ".gitignore": rules + "#needle"}
    folder.repository(tracked)
    folder.write("only/.gitignore", "*\n!*/\n!*.py\n")
    untracked = (
        "src/lib/new.ts src/lib/deep/new.ts lib/x new.log keep.log out/a out/kept/b out/kept/c.log"
    )
    for name in f"{untracked} a/cache/b/c src/node_modules/x.js #a only/a/b.py only/a/b.txt café.py".split():
        folder.write(name, "needle")
    folder.write("large.log", "needle\n" * 10_000)
    by_name, by_content = await use(
        call("glob", pattern="**"), call("grep", pattern="needle", output="files")
    )
    listed = folder.git("ls-files", "-coz", "--exclude-standard").split("\0")[:-1]
    assert "src/lib/util.ts" in listed
    assert sorted(by_name.splitlines()) == sorted(listed)
    assert by_content == by_name


async def test_searches_follow_links_only_to_what_the_actor_may_read(use, folder):
    folder.write("real/a.md", "needle")
    folder.write(".env", "needle")
    folder.write("../outside/b.md", "needle")
    links = {"file.md": "real/a.md", "folder": "real", "real/up": "..", "loop": "loop"}
    links |= {"secret.md": ".env", "out": "../outside", "out.md": "../outside/b.md", "no.md": "no"}
    for name, target in links.items():
        (folder.path / name).symlink_to(target)
    told = await use(
        call("glob", pattern="**/[!t]*.md"), call("grep", pattern="needle", output="files")
    )
    assert told == ["file.md\nfolder/a.md\nreal/a.md"] * 2


async def test_grep_says_which_files_are_not_utf8(use, folder):
    folder.write("latin.txt", "señor needle".encode("latin-1"))
    folder.write("wide.txt", "needle".encode("utf-16"))
    folder.write("program", b"\0needle")
    everywhere, named = await use(
        call("grep", pattern="needle"), call("grep", pattern="needle", path="program")
    )
    assert everywhere.splitlines() == [
        "latin.txt:1:se\ufffdor needle",
        "[Not UTF-8, so matches may be missed: latin.txt, wide.txt]",
    ]
    assert named.endswith("missed: program]")
