"""All that a run on a branch does in the user's repository. No hook or filter runs."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from agentd.errors import AgentdError
from agentd.git import Git, nul_terminated
from agentd.protection.git_config import user_identity
from agentd.protection.repositories import git_folder_of, top_of
from agentd.protection.survey import join

_PLAIN_INDEX = {"core.splitIndex": "false", "core.sparseCheckout": "false", "index.sparse": "false"}
_FILTER_OFF = {"clean": "", "smudge": "", "process": "", "required": "false"}
_FILTER_RULE = re.compile(r"^[ \t]*([^#\s]\S*).*[ \t]filter=(\S+)", re.MULTILINE)
_SUBMODULE = "160000"


class UserRepository:
    def __init__(self, git: Git) -> None:
        """`git` works in the workspace."""
        if (top := top_of(Path(git.folder))) is None:
            raise AgentdError(f"--branch needs a git repository, and {git.folder} is in none.")
        self._top, self._git = top, git.with_user_settings().at(str(top))

    def check_new_branch(self, name: str) -> str:
        """Gives the commit of HEAD, if a run can make the branch from it."""
        git = self._git
        is_valid = git.run("check-ref-format", f"refs/heads/{name}", allowed=(0, 1)).returncode == 0
        if not is_valid or name.startswith("-") or name == "HEAD":
            raise AgentdError(f'--branch: "{name}" cannot name a branch.')
        if not (head := self._commit_of("HEAD")):
            raise AgentdError("--branch starts from HEAD, so make a first commit.")
        for taken in git.text("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split():
            if f"{name}/".startswith(f"{taken}/") or taken.startswith(f"{name}/"):
                raise AgentdError(f'--branch: the branch "{taken}" exists. Choose another name.')
        if needed := next(self._filters_needed(head), None):
            raise AgentdError(
                f'--branch runs no filters, and {needed[0]} needs the filter "{needed[1]}". Switch'
                " to a new branch yourself, and run without --branch."
            )
        self._identity()
        return head

    def _filters_needed(self, commit: str) -> Iterator[tuple[str, str]]:
        """Each file with its filter, and then the patterns under which a new file would get one."""
        files = self._git.names("ls-tree", "-r", "-z", "--name-only", commit)
        said = self._git.names("check-attr", "-z", "--stdin", "filter", given=nul_terminated(files))
        for path, value in zip(said[::3], said[2::3], strict=True):
            if value not in ("unspecified", "unset"):
                yield path, value
        installed = self._filters()
        for path in (path for path in files if Path(path).name == ".gitattributes"):
            rules = self._git.text("cat-file", "blob", f"{commit}:{path}")
            yield from (rule for rule in _FILTER_RULE.findall(rules) if rule[1] in installed)

    def _filters(self) -> set[str]:
        """The names of those that the user's git has."""
        keys = (key.split(".") for key in self._git.names("config", "-z", "--name-only", "--list"))
        return {".".join(key[1:-1]) for key in keys if key[0] == "filter"}

    def check_branch(self, name: str) -> str:
        """Gives the tip of a branch, if a run can add to it."""
        if not (tip := self._commit_of(f"refs/heads/{name}")):
            raise AgentdError(f'the branch "{name}" has been deleted.')
        if self._is_checked_out(name):
            raise AgentdError(f'the branch "{name}" is checked out. Switch to another one first.')
        return tip

    def _is_checked_out(self, name: str) -> bool:
        worktrees = self._git.text("worktree", "list", "--porcelain")
        return f"branch refs/heads/{name}" in worktrees.splitlines()

    def check_out(self, commit: str, prefix: str, work_tree: str, index: Path) -> None:
        """Writes the commit's files under `prefix` into `work_tree`, and all of it into `index`."""
        git = replace(self._working_in(work_tree, index), umask=0o022)
        git.run("read-tree", commit)
        paths = git.run("--literal-pathspecs", "ls-files", "-z", "--", prefix).stdout
        git.run("checkout-index", "-z", "--stdin", given=paths)
        Path(work_tree, prefix).mkdir(parents=True, exist_ok=True)

    def submodules(self, commit: str, prefix: str) -> set[str]:
        """Their paths from `prefix`."""
        lines = self._git.names("ls-tree", "-r", "-z", "-d", commit)
        paths = (Path(line.partition("\t")[2]) for line in lines if line.startswith(_SUBMODULE))
        return {str(path.relative_to(prefix)) for path in paths if path.is_relative_to(prefix)}

    def commit(
        self, start: str, work_tree: str, prefix: str, exists: Mapping[str, bool], message: str
    ) -> str:
        """A commit on `start` that adds, changes or removes those files. With none, `start`."""
        with tempfile.TemporaryDirectory() as scratch:
            git = self._working_in(work_tree, Path(scratch, "index"))
            git.run("read-tree", start)
            for wanted, options in ((False, ["--force-remove"]), (True, ["--add", "--replace"])):
                paths = nul_terminated(join(prefix, p) for p in exists if exists[p] == wanted)
                git.run("update-index", *options, "-z", "--stdin", given=paths)
            tree = git.text("write-tree")
        if tree == self._git.text("rev-parse", f"{start}^{{tree}}"):
            return start
        git = self._git.at(str(self._top), **self._identity())
        return git.text("commit-tree", "--no-gpg-sign", "-p", start, tree, given=message.encode())

    def set_branch(self, name: str, commit: str, tip: str | None) -> None:
        """`tip` is where the branch must be now, or None if it must not exist."""
        if (existing := self._commit_of(f"refs/heads/{name}")) == commit:
            return
        if existing != (tip or "") or self._is_checked_out(name):
            raise AgentdError(
                f'the branch "{name}" has come into use meanwhile. To keep the run\'s commit:'
                f" git branch OTHER-NAME {commit}"
            )
        git = self._git.at(str(self._top), **self._identity())
        git.run("update-ref", "-m", "agentd run --branch", f"refs/heads/{name}", commit, existing)

    def _commit_of(self, name: str) -> str:
        return self._git.text("rev-parse", "-q", "--verify", f"{name}^{{commit}}", allowed=(0, 1))

    def _identity(self) -> dict[str, str]:
        identity = dict(user_identity(self._git))
        if len(identity) < 2:
            raise AgentdError("--branch commits as you, so set git's user.name and user.email.")
        return {
            f"GIT_{role}_{part.upper()}": identity[f"user.{part}"]
            for role in ("AUTHOR", "COMMITTER")
            for part in ("name", "email")
        }

    def _working_in(self, work_tree: str, index: Path) -> Git:
        """An actor can write `.gitattributes`, so each filter that it could name is turned off."""
        settings = {f"filter.{n}.{k}": v for n in self._filters() for k, v in _FILTER_OFF.items()}
        settings |= _PLAIN_INDEX | {"core.safecrlf": "false"}
        variables = {"GIT_CONFIG_COUNT": str(len(settings))}
        for number, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return self._git.at(
            work_tree,
            GIT_DIR=os.fspath(git_folder_of(self._top)),
            GIT_WORK_TREE=work_tree,
            GIT_INDEX_FILE=str(index),
            **variables,
        )
