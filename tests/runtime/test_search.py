"""`glob` and `grep` see what git sees, and take what models expect."""

from random import Random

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


async def test_grep_matches_within_a_line_unless_the_pattern_names_a_line_end(use, folder):
    folder.write("a.py", "import os\n\n\ndef a(): \n    pass\n")
    told = await use(
        call("grep", pattern=r"^\s*def [^\n]*"),
        call("grep", pattern=r"\s+$"),
        call("grep", pattern=r"^[^#]*pass", output="count"),
        call("grep", pattern=r"os\s+def", output="files"),
        call("grep", pattern=r"os\n+def"),
    )
    assert told[:3] == ["a.py:4:def a(): ", "a.py:4:def a(): ", "a.py:1"]
    assert told[3].startswith("No line matches")
    assert told[4] == "a.py:1:import os"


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


async def test_searches_find_the_files_that_git_lists(use, folder):
    rules = "node_modules/\n!src/\nlib/\n*.log\n!keep.log\n/out/*\n!/out/kept\n**/cache/**\n[\n[z-a]\nbad\\\n\\#a\n[[:digit:]]x\n"
    tracked = {"src/lib/util.ts": "needle", "old.log": "needle", ".gitignore": rules + "#needle"}
    folder.repository(tracked)
    folder.write("only/.gitignore", "*\n!*/\n!*.py\n")
    untracked = (
        "src/lib/new.ts src/lib/deep/new.ts lib/x new.log keep.log out/a out/kept/b out/kept/c.log"
    )
    for name in f"{untracked} a/cache/b/c src/node_modules/x.js #a only/a/b.py only/a/b.txt café.py 1x".split():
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


async def test_a_near_miss_works_or_says_what_to_do(use, folder):
    for name in ("src/a.py", "src/b.md", "src/c.txt", "src/test_a.py"):
        folder.write(name, "needle")
    of_a_folder, several, no_file, pattern_as_path, mistyped = await use(
        call("glob", pattern="src"),
        call("grep", pattern="needle", glob="*.{py,pyi}, *.md, !test_*", output="files"),
        call("grep", pattern="needle", glob="*.rs"),
        call("grep", pattern="needle", path="src/*.py"),
        call("read", path="src/tests_a.py"),
    )
    assert len(of_a_folder.splitlines()) == 4
    assert several == "src/a.py\nsrc/b.md"
    assert no_file.startswith("No file matches the glob")
    assert "`glob` takes a pattern" in pattern_as_path
    assert mistyped.endswith("Did you mean src/test_a.py?")


async def test_random_ignore_rules_mean_what_they_mean_to_git(use, folder):
    rules = "a b a/ b/ /a /b/ a/b a/b/ a/* a/** **/b **/b/** * */ /* *.log a/*.py a/**/x.py **/"
    choices, chance = [sign + rule for rule in rules.split() for sign in ("", "", "!")], Random(1)
    folder.git("init", "-q")
    for case in range(80):
        for place in ("", "a/", "b/", "a/b/", "a/b/a/"):
            folder.write(f"{case}/{place}x.py", "")
            folder.write(f"{case}/{place}y.log", "")
        folder.write(f"{case}/.gitignore", "\n".join(chance.choices(choices, k=4)))
        folder.write(f"{case}/a/.gitignore", "\n".join(chance.choices(choices, k=case % 3)))
    [told] = await use(call("glob", pattern="**"))
    assert sorted(told.split()) == sorted(
        folder.git("ls-files", "-o", "--exclude-standard").split()
    )


@pytest.mark.usefixtures("either_kind_of_copy")
async def test_a_private_copy_is_searched_as_the_workspace_is(use, folder):
    folder.repository({".gitignore": "lib/", "src/lib/kept.ts": "needle"})
    folder.write("src/lib/new.ts", "needle")
    (folder.path / "link.ts").symlink_to(folder.path / "src/lib/kept.ts")
    told = await use(
        call("write", path="own.ts", content="needle"),
        call("grep", pattern="needle", output="files"),
        isolation="scratch",
    )
    assert told[1] == "link.ts\nown.ts\nsrc/lib/kept.ts"
