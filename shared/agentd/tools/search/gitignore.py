"""What git would ignore: whatever a rule matches, unless it is tracked."""

import os
import re
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from pathspec import GitIgnoreSpec

from agentd.errors import ToolError
from agentd.protection.repositories import Repositories, top_of
from agentd.text import well_formed
from agentd.tools.file_access import read_file


class _RuleFile(NamedTuple):
    for_files: GitIgnoreSpec
    for_folders: GitIgnoreSpec
    skip: int  # the length of the path of its folder, with the slash


@dataclass(frozen=True)
class Ignores:
    """What holds in one folder. Paths are absolute, and a folder's ends in a slash."""

    repositories: Repositories
    folder: str = ""
    rules: tuple[_RuleFile, ...] = ()  # the innermost first
    top: str = ""  # of the repository
    only_tracked: bool = False  # the folder is ignored as a whole

    @classmethod
    def above(cls, workspace: Path, repositories: Repositories) -> Self:
        """What the repository around a workspace says, unless that would hide it whole."""
        ignores = cls(repositories)
        if (top := top_of(workspace)) and top != workspace:
            ignores = ignores._in_repository(top)
            for place in reversed([p for p in workspace.parents if p.is_relative_to(top)]):
                ignores = ignores._with_rules(_contents(place / ".gitignore"), _with_slash(place))
        return ignores.lifted_for(_with_slash(workspace))

    def inside(self, path: str, folder: int, *, has_git: bool, has_rules: bool) -> Self:
        """What holds within a folder, which is open as `folder`."""
        ignores = replace(self, folder=path, only_tracked=self._matches(path))
        if has_git:
            ignores = ignores._in_repository(Path(path))
        if has_rules:
            with suppress(OSError, ToolError):
                return ignores._with_rules(read_file(".gitignore", folder)[0], path)
        return ignores

    def lifted_for(self, path: str) -> Self:
        """A folder that is asked for by name is never ignored."""
        return replace(self, rules=(), only_tracked=False) if self._matches(path) else self

    def hides(self, name: str) -> bool:
        path = self.folder + name
        return self._matches(path) and not self._is_tracked(path)

    def _matches(self, path: str) -> bool:
        if self.only_tracked:
            return True
        for for_files, for_folders, skip in self.rules:
            spec = for_folders if path.endswith("/") else for_files
            verdict = spec.check_file(well_formed(path[skip:].rstrip("/"))).include
            if verdict is not None:
                return verdict
        return False

    def _is_tracked(self, path: str) -> bool:
        """For a folder: whether it holds a file that is."""
        tracked = self.repositories.tracked(Path(self.top)) if self.top else []
        wanted = path[len(self.top) :]
        position = bisect_left(tracked, wanted)
        nearest = tracked[position] if position < len(tracked) else ""
        return nearest.startswith(wanted) if path.endswith("/") else nearest == wanted

    def _in_repository(self, top: Path) -> Self:
        """The rules of a repository around it do not reach into it."""
        fresh = replace(self, rules=(), top=_with_slash(top), only_tracked=False)
        return fresh._with_rules(_contents(top / ".git/info/exclude"), fresh.top)

    def _with_rules(self, data: bytes, folder: str) -> Self:
        for_files, for_folders = _parsed(data)
        if not for_files:
            return self
        return replace(self, rules=(_RuleFile(for_files, for_folders, len(folder)), *self.rules))


def _with_slash(folder: Path) -> str:
    return f"{str(folder).rstrip('/')}/"


def _contents(file: Path) -> bytes:
    return file.read_bytes() if os.access(file, os.R_OK) and file.is_file() else b""


@lru_cache(maxsize=256)
def _parsed(data: bytes) -> tuple[GitIgnoreSpec, GitIgnoreSpec]:
    """The rules for files, and those for folders.

    pathspec cannot tell a rule for a folder from one for a folder above it. So it is asked about a
    folder as if that were a file, under rules without their closing slash.
    """
    lines = data.decode("utf-8-sig", "replace").splitlines()
    return _spec(lines), _spec([re.sub(r"/ *$", "", line) for line in lines])


def _spec(lines: list[str]) -> GitIgnoreSpec:
    patterns = []
    for line in filter(None, lines):
        # git, too, passes over what it cannot read. Each of pathspec's backends has its own errors.
        with suppress(Exception):
            patterns += list(GitIgnoreSpec.from_lines([line]).patterns)
    return GitIgnoreSpec([pattern for pattern in patterns if pattern.include is not None])
