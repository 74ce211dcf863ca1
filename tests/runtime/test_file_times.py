"""In a private copy, make rebuilds what is out of date, and nothing else."""

import os

import pytest

from support.model import bash, by_task, in_turn

pytestmark = pytest.mark.usefixtures("either_kind_of_copy")
BUILD = "[ source -nt target.o ] && cp source target.o; cat target.o"  # as make decides


def write_in_turn(folder, *files):
    for second, (name, content) in enumerate(files, 1_600_000_000):
        os.utime(folder.path / folder.write(name, content), (second, second))


@pytest.mark.parametrize("is_ignored", [True, False])
async def test_a_stale_output_is_rebuilt_in_a_copy_and_in_verify(stack, folder, model, is_ignored):
    folder.repository({".gitignore": "*.o\n" if is_ignored else ""})
    write_in_turn(folder, ("target.o", "stale\n"), ("source", "good\n"))
    look = bash("[ source -nt target.o ] && echo rebuilds; echo bad > source")
    model.script = in_turn(look, "done", "done", "done")
    outcome = await stack.run(verify=f"{BUILD}; ! grep -q bad target.o")
    assert model.requests[1].latest == "rebuilds"
    assert outcome.reason.startswith("verify")
    assert folder.read("source") == "good\n"


async def test_what_is_installed_counts_as_up_to_date(use, folder):
    folder.repository({".gitignore": "node_modules\n.stamp\n"})
    check = "[ node_modules/.stamp -nt package.json ] && [ .stamp -nt package.json ]"
    files = [("package.json", ""), ("node_modules/.stamp", ""), (".stamp", "")]
    write_in_turn(folder, *reversed(files))
    assert await use(bash(f"{check} || echo due"), isolation="worktree") == ["due"]
    write_in_turn(folder, *files)
    assert await use(bash(f"{check} && echo installed"), verify=check) == ["installed"]


async def test_an_output_that_a_conflict_brings_along_is_rebuilt(stack, folder, model):
    folder.repository({".gitignore": "*.o\n", "source": "old\n", "target.o.txt": "old\n"})

    def overtake(request):
        folder.write("target.o.txt", "parent\n")
        folder.write("target.o", "old\n")
        return "done"

    edit = bash("echo new | tee source > target.o.txt")
    model.script = by_task(EDIT=[edit, overtake, bash(f"echo x > target.o.txt; {BUILD}"), "done"])
    await stack.run("EDIT", isolation="worktree")
    assert model.requests[-1].latest == "new"


async def test_an_ignored_input_that_was_edited_between_runs_is_newer_than_its_output(use, folder):
    folder.repository({".gitignore": "source\n*.o\n"})
    write_in_turn(folder, ("source", "old\n"), ("target.o", "old\n"))
    assert await use(bash(BUILD), isolation="worktree") == ["old"]
    folder.write("source", "new\n")
    assert await use(bash(BUILD), isolation="worktree") == ["new"]
