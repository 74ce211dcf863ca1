"""A private copy as a place to protect. It has no repositories, so the workspace's speak for it."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from agentd.git import Git, GitError, nul_terminated
from agentd.protection.discovery import Site
from agentd.protection.repositories import Repositories, git_folder_of, top_of
from agentd.protection.rules import Reason


class CopyRepositories(Repositories):
    """What is tracked goes by the workspace, and what is ignored by the copy's own rules."""

    def __init__(self, git: Git, copy: Path, workspace: Path, index: Path | None) -> None:
        """`index` is that of the workspace's own repository, as it was when the copy was taken."""
        super().__init__(git)
        self._copy, self._workspace, self._index = copy, workspace, index
        self._of_the_workspace = Repositories(git)

    @classmethod
    def by_the_workspaces_rules(
        cls, git: Git, workspace: str, index: Path | None = None
    ) -> "CopyRepositories":
        return cls(git, Path(workspace), Path(workspace), index)

    def _in_workspace(self, path: Path) -> Path:
        return self._workspace / path.relative_to(self._copy)

    def tracks_files_in(self, folder: Path) -> bool:
        return self._of_the_workspace.tracks_files_in(self._in_workspace(folder))

    def committed(self, file: Path) -> bytes | None:
        return self._of_the_workspace.committed(self._in_workspace(file))

    def index_without(self, top: Path, files: Iterable[Path]) -> bytes | None:
        return None  # the index is shared, and has the workspace's protections

    def ignored(self, folders: Iterable[Path]) -> set[Path]:
        with suppress(GitError):
            asked = (f"{folder.relative_to(self._copy)}/" for folder in folders)
            return {self._copy / path for path in self.untracked_and_ignored(asked)}
        return set()

    def untracked_and_ignored(self, paths: Iterable[str]) -> set[str]:
        """Those of the paths in the copy that are. A folder's path ends in a slash."""
        return self._matching_a_rule(paths, also_if_tracked=False)

    def matching_a_rule(self, paths: Iterable[str]) -> set[str]:
        """Those of the paths in the copy that git would ignore if it did not track them."""
        return self._matching_a_rule(paths, also_if_tracked=True)

    def _matching_a_rule(self, paths: Iterable[str], *, also_if_tracked: bool) -> set[str]:
        top_above = cache(lambda parent: top_of(self._workspace / parent))
        by_top: defaultdict[Path | None, list[str]] = defaultdict(list)
        for path in paths:
            by_top[top_above(path.rstrip("/").rpartition("/")[0])].append(path)
        found: set[str] = set()
        for top in filter(None, by_top):
            start = len(f"{top}/")
            from_the_top = {f"{self._workspace}/{path}"[start:]: path for path in by_top[top]}
            is_nested = not self._workspace.is_relative_to(top)
            index = None if is_nested else self._index
            tracked = [] if also_if_tracked else self.tracked(top, index)
            # A nested repository may be a leftover that git cannot open, or have no folder here.
            with suppress(GitError, FileNotFoundError) if is_nested else nullcontext():
                found |= {from_the_top[p] for p in self._ask(top, from_the_top.keys() - tracked)}
        return found

    def _ask(self, top: Path, paths: set[str]) -> list[str]:
        if not paths:
            return []
        work_tree = os.path.normpath(self._copy / os.path.relpath(top, self._workspace))
        git = self._git.with_user_settings()  # for the rules that hold in all their repositories
        git = git.at(work_tree, GIT_DIR=str(git_folder_of(top)), GIT_WORK_TREE=work_tree)
        asked = nul_terminated(f"./{path}" for path in paths)
        names = git.names(
            "check-ignore", "--no-index", "-z", "--stdin", given=asked, allowed=(0, 1)
        )
        return [name.removeprefix("./") for name in names]


@dataclass(frozen=True)
class CopySite(Site):
    workspace: str
    index: Path | None

    @classmethod
    def of(cls, workspace: Site, folder: Path, index: Path | None) -> "CopySite":
        grants, git = workspace.grants, workspace.git
        return cls(str(folder), grants, git, "", (), (), workspace.folder, index)

    @cached_property
    def repositories(self) -> CopyRepositories:
        return CopyRepositories(self.git, Path(self.folder), Path(self.workspace), self.index)

    @cached_property
    def fixed(self) -> list[tuple[str, Reason]]:
        """A copy has these as pins, from the folder that it was taken of."""
        return []

    def run_by_git(self, top: Path) -> list[str]:
        return []  # these too are pins
