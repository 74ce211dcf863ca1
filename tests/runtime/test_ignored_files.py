"""What git ignores is in a private copy, but is never merged."""

import pytest

from support.model import bash, by_task

pytestmark = pytest.mark.usefixtures("either_kind_of_copy")


async def test_what_is_tracked_goes_by_the_start_of_the_copy(stack, folder, model):
    folder.repository({".gitignore": "*.lock\n", "a.lock": "old\n"})

    def untrack(request):
        folder.git("rm", "-q", "--cached", "a.lock")
        return "done"

    model.script = by_task(EDIT=[bash("echo new > a.lock"), untrack])
    await stack.run("EDIT", isolation="worktree")
    assert folder.read("a.lock") == "new\n"


@pytest.mark.parametrize("rules", [".gitignore", "old/.gitignore"])
async def test_a_file_that_is_tracked_in_spite_of_a_rule_moves_with_its_folder(use, folder, rules):
    folder.repository({rules: "*.log\n", "old/kept.log": "kept", "old/a": "a"})
    folder.write("old/mine/kept.log", "kept\nand private")
    work = "mv old new; touch new/other.log; mkdir new/b; echo other > new/b/kept.log"
    await use(bash(work), isolation="worktree")
    assert folder.read("new/kept.log") == "kept"
    assert sorted(path.name for path in folder.path.glob("new/**/*.log")) == ["kept.log"]


async def test_such_a_file_also_moves_in_a_build_folder_and_with_an_edit(use, folder):
    folder.repository({".gitignore": "dist/\n", "old/dist/a": "line\n" * 20, "old/dist/b": ""})
    await use(bash("mv old new; echo more | tee -a new/dist/a > new/dist/c"), isolation="worktree")
    assert sorted(path.name for path in folder.path.glob("new/dist/*")) == ["a", "b"]
    assert folder.read("new/dist/a").endswith("line\nmore\n")


async def test_a_rule_that_is_merged_meanwhile_drops_no_finished_work(stack, folder, model):
    folder.repository({".gitignore": "", "gone": "x"})

    def overtake(request):
        folder.write(".gitignore", "new\n")
        (folder.path / "gone").unlink()
        return "done"

    model.script = by_task(EDIT=[bash("rm gone; echo work > new"), overtake])
    await stack.run("EDIT", isolation="worktree")
    assert folder.read("new") == "work\n"


async def test_nested_repositories_do_not_stand_in_the_way(use, folder):
    folder.repository({".gitignore": "vendor/\n"})
    folder.git("init", "-q", "inner")
    folder.write("vendor/left/.git", "gitdir: ../nowhere\n")
    work = "mkdir inner/__pycache__; touch inner/__pycache__/a vendor/left/a; echo x >> .gitignore"
    await use(bash(work), isolation="worktree")
    assert folder.read(".gitignore") == "vendor/\nx\n"


@pytest.mark.parametrize("rules", ["'*.o'", "'build/*' '!build/run.sh'"])
async def test_a_file_in_a_build_folder_is_merged_once_no_rule_ignores_it(use, folder, rules):
    folder.repository({".gitignore": "build/\n"})
    folder.write("build/theirs.o", "")
    work = f"printf '%s\\n' {rules} > .gitignore; echo new | tee build/run.sh > build/mine.o"
    await use(bash(work), verify="test -f build/run.sh")
    assert sorted(path.name for path in (folder.path / "build").iterdir()) == ["run.sh", "theirs.o"]


@pytest.fixture
def global_config(folder, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(file := folder.root / "gitconfig"))
    return file


async def test_the_users_global_settings_hold_in_a_copy(global_config, use, folder):
    (rules := folder.root / "rules").write_text("*.swp")
    global_config.write_text(f"[core]\nexcludesFile = {rules}\nautocrlf = true\n")
    folder.repository({"a": "a\r\n"})
    said = await use(bash("touch a b.swp c; git status --short 2>&-"), isolation="worktree")
    assert said == ["?? c"]
    assert not (folder.path / "b.swp").exists()


async def test_global_rules_that_an_actor_could_point_at_a_secret_are_not_shown(
    global_config, use, folder
):
    folder.write(".env", "SECRET")
    global_config.write_text(f"[core]\nexcludesFile = {folder.path}/rules\n")
    said = await use(bash("ln -s .env rules"), bash("cat ~/.config/git/ignore"))
    assert said[1].strip() == "/.env"
