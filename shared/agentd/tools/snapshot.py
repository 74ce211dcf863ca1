"""Saving a git workspace's uncommitted work before a run first changes it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from agentd.actors.grants import is_secret
from agentd.actors.text import digest, well_formed
from agentd.errors import ToolError
from agentd.tools.sensitive import find_sensitive

_AUTHOR = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "agentd"), ("EMAIL", "agentd@localhost"))
}


class _Git:
    """Runs outside the sandbox, so it runs no hook, monitor or filter that the repository names."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")} | _AUTHOR
        self._settings = {"core.hooksPath": os.devnull, "core.fsmonitor": "false"}
        self._settings |= {"safe.directory": "*", "core.splitIndex": "false"}
        for name in self(
            "config", "-z", "--name-only", "--get-regexp", r"^filter\.", check=False
        ).split("\0"):
            if name:
                self._settings[name] = "false" if name.endswith(".required") else ""

    def __call__(self, *arguments: str, check: bool = True, given: str = "") -> str:
        settings = {"GIT_CONFIG_COUNT": str(len(self._settings))}
        for index, (name, value) in enumerate(self._settings.items()):
            settings |= {f"GIT_CONFIG_KEY_{index}": name, f"GIT_CONFIG_VALUE_{index}": value}
        done = subprocess.run(
            ["git", "-C", self._folder, *arguments],
            env=self.env | settings,
            input=os.fsencode(given),
            capture_output=True,
        )
        if check and done.returncode:
            raise ToolError(
                "Nothing was changed, because the workspace's uncommitted work could not be saved"
                f" first: {done.stderr.decode(errors='replace').strip()}"
            )
        return os.fsdecode(done.stdout).rstrip("\n")


def save_uncommitted(root: Path, workspace: str, run_id: str) -> dict[str, str]:
    """Gives the ref, for the workspace and for each repository in it that had any such work."""
    places = (root / workspace, *(root / workspace).parents)
    if not shutil.which("git"):
        return {}
    inner = [
        Path(path).parent for path in find_sensitive(str(places[0])) if Path(path).name == ".git"
    ]
    outer = [places[0]] * any((place / ".git").exists() for place in places)
    suffix = "" if workspace == "." else f"-{digest(workspace.encode())[:6]}"
    ref = f"refs/agentd/{run_id}{suffix}"
    saved = (folder for folder in dict.fromkeys(outer + inner) if _save(folder, ref))
    return {well_formed(str(folder.relative_to(root))): ref for folder in saved}


def _save(folder: Path, ref: str) -> bool:
    git = _Git(str(folder))
    if not (index := git("rev-parse", "--git-path", "index", check=False)):
        return False
    # An actor may have made this repository, and named a work tree that it may not read.
    top = git("rev-parse", "--show-toplevel", check=False)
    if not top or not folder.is_relative_to(top):
        return False
    if git("rev-parse", "-q", "--verify", ref, check=False):
        return True
    head = git("rev-parse", "-q", "--verify", "HEAD", check=False)
    with tempfile.TemporaryDirectory() as scratch:
        if (folder / index).exists():
            shutil.copy2(folder / index, Path(scratch, "index"))
        git.env["GIT_INDEX_FILE"] = f"{scratch}/index"
        listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
        paths = [path for path in listed if path and not path.endswith("/")]
        secrets = [path for path in paths if is_secret(Path(path).name)]
        others = [path for path in paths if not is_secret(Path(path).name)]
        update = (
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "--ignore-skip-worktree-entries",
        )
        git(*update, "-z", "--stdin", given="\0".join(others))
        if secrets:  # as they are in HEAD, if they are there at all
            reset = ("reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul")
            git("--literal-pathspecs", *reset, given="\0".join(secrets))
        tree = git("write-tree")
    if tree == git("rev-parse", "HEAD^{tree}", check=False) or not (head or others):
        return False
    parent = ("-p", head) if head else ()
    commit = git("commit-tree", "--no-gpg-sign", *parent, "-m", "Uncommitted work", tree)
    # Only the first to finish makes the ref, and nobody changes a file before finishing.
    git("update-ref", ref, commit, "", check=False)
    return bool(git("rev-parse", "--verify", ref))
