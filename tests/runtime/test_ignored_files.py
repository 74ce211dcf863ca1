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
    await use(bash("mv old new; touch new/other.log"), isolation="worktree")
    assert folder.read("new/kept.log") == "kept"
    assert not (folder.path / "new/other.log").exists()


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
