"""Saving a git workspace's uncommitted work before a run first changes it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from agentd.actors.grants import is_secret
from agentd.actors.text import digest
from agentd.errors import ToolError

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


def save_uncommitted(folder: str, run_id: str, workspace: str) -> str | None:
    """Gives the ref that holds the work, or None if there is no repository or nothing to save."""
    places = (Path(folder), *Path(folder).parents)
    if not any((place / ".git").exists() for place in places) or not shutil.which("git"):
        return None
    git = _Git(folder)
    if not (index := git("rev-parse", "--git-path", "index", check=False)):
        return None
    suffix = "" if workspace == "." else f"-{digest(workspace.encode())[:6]}"
    ref = f"refs/agentd/{run_id}{suffix}"
    if git("rev-parse", "-q", "--verify", ref, check=False):
        return ref
    head = git("rev-parse", "-q", "--verify", "HEAD", check=False)
    with tempfile.TemporaryDirectory() as scratch:
        if Path(folder, index).exists():
            shutil.copy2(Path(folder, index), Path(scratch, "index"))
        git.env["GIT_INDEX_FILE"] = f"{scratch}/index"
        listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
        paths = [path for path in listed if path and not path.endswith("/")]
        secrets = [path for path in paths if is_secret(Path(path).name)]
        others = [path for path in paths if not is_secret(Path(path).name)]
        git(
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "-z",
            "--stdin",
            given="\0".join(others),
        )
        if secrets:  # as they are in HEAD, if they are there at all
            reset = ("reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul")
            git("--literal-pathspecs", *reset, given="\0".join(secrets))
        tree = git("write-tree")
    if tree == git("rev-parse", "HEAD^{tree}", check=False) or not (head or others):
        return None
    parent = ("-p", head) if head else ()
    commit = git("commit-tree", "--no-gpg-sign", *parent, "-m", f"Before {run_id}", tree)
    # Only the first to finish makes the ref, and nobody changes a file before finishing.
    git("update-ref", ref, commit, "", check=False)
    git("rev-parse", "--verify", ref)
    return ref
