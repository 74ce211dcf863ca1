"""What git would ignore: whatever a rule matches, unless it is tracked."""

import os
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from agentd.errors import ToolError
from agentd.protection.repositories import Repositories, top_of
from agentd.tools.file_access import read_file
from agentd.tools.search.ignore_rules import IgnoreRules, parse_rules


class _RuleFile(NamedTuple):
    rules: IgnoreRules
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
        for rules, skip in self.rules:
            if (verdict := rules.ignores(path[skip:])) is not None:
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
        own = (_RuleFile(parse_rules(data), len(folder)),) if data else ()
        return replace(self, rules=(*own, *self.rules))


def _with_slash(folder: Path) -> str:
    return f"{str(folder).rstrip('/')}/"


def _contents(file: Path) -> bytes:
    return file.read_bytes() if os.access(file, os.R_OK) and file.is_file() else b""
