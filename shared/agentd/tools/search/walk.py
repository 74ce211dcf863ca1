"""Walking the files that an actor may read, as git would see them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentd.actors.grants import Access, within
from agentd.errors import ToolError
from agentd.folders import FOLDER
from agentd.protection.repositories import Repositories
from agentd.tools.search.gitignore import Ignores
from agentd.tools.workspace import Workspace


@dataclass(slots=True)
class Found:
    path: str  # the way by which it was found
    real: str
    folder: int  # its real folder, which is open until the next file is asked for
    name: str
    ignores: Ignores | None = None  # those of its folder, unless it was asked for by name

    def is_ignored(self) -> bool:
        """Asking takes about as long as searching a small file, so ask only about a match."""
        return bool(self.ignores and self.ignores.hides(self.name))


@dataclass(frozen=True)
class Walk:
    workspace: Workspace
    repositories: Repositories

    def real_path(self, path: str) -> str:
        """That of a place to search, which need only hold something that the actor may read."""
        real = self.workspace.resolve(path)
        if self.workspace.leads_to_a_grant(real):
            return real
        return self.workspace.check(path, Access.READ)

    def files(self, top: str, depth: int | None = None) -> Iterator[Found]:
        """The files at or under a real path, in order, apart from those in ignored folders."""
        if self.workspace.on_disk(top).is_file():
            return self._file(top, self.workspace.check(top, Access.READ))
        return self._tree(_prefix(top), top, depth)

    def _file(self, path: str, real: str, ignores: Ignores | None = None) -> Iterator[Found]:
        with self.workspace.open_parent(real) as folder:
            yield Found(path, real, folder, real.rpartition("/")[2], ignores)

    def _tree(self, shown: str, top: str, depth: int | None) -> Iterator[Found]:
        ignores, real = Ignores.above(Path(self.workspace.folder), self.repositories), ""
        for name in Path(top).parts:
            with self.workspace.open_folder(real.rstrip("/")) as folder:
                has_git = os.access(".git", os.F_OK, dir_fd=folder)
                path = self._absolute(real)
                ignores = ignores.inside(path, folder, has_git=has_git, has_rules=True)
            real += f"{name}/"
            ignores = ignores.lifted_for(self._absolute(real))
        with self.workspace.open_folder(top) as folder:
            yield from self._folder(shown, real, folder, ignores, depth)

    def _folder(
        self, shown: str, prefix: str, folder: int, outer: Ignores, depth: int | None
    ) -> Iterator[Found]:
        """`shown` and `prefix` both end in a slash. They differ behind a link."""
        workspace, absolute = self.workspace, self._absolute(prefix)
        entries = workspace.entries(prefix.rstrip("/"), folder)
        has_git, has_rules = ".git" in entries, ".gitignore" in entries
        ignores = outer.inside(absolute, folder, has_git=has_git, has_rules=has_rules)
        readable, boundaries = workspace.access(prefix.rstrip("/") or "."), workspace.boundaries
        for name, entry in entries.items():
            real = prefix + name
            if entry.is_dir(follow_symlinks=False):
                if name != ".git" and depth != 1 and not ignores.hides(f"{name}/"):
                    yield from self._subfolder(shown, real, entry, folder, ignores, depth)
                continue
            granted = workspace.access(real) if real in boundaries else readable
            if granted and entry.is_file(follow_symlinks=False):
                if real in workspace.paths_apart or entry.path != name:
                    yield from self._file(shown + name, real, ignores)
                else:
                    yield Found(shown + name, real, folder, name, ignores)
            elif granted and entry.is_symlink() and not ignores.hides(name):
                yield from self._link(shown + name, real, depth)

    def _subfolder(
        self,
        shown: str,
        real: str,
        entry: os.DirEntry[str],
        above: int,
        ignores: Ignores,
        depth: int | None,
    ) -> Iterator[Found]:
        if not self.workspace.access(real) and not self.workspace.leads_to_a_grant(real):
            return
        try:
            place = (
                self.workspace.on_disk(real) if real in self.workspace.paths_apart else entry.path
            )
            folder = os.open(place, FOLDER, dir_fd=above)
        except OSError:
            return
        try:
            yield from self._folder(
                f"{shown}{entry.name}/", f"{real}/", folder, ignores, depth and depth - 1
            )
        finally:
            os.close(folder)

    def _link(self, shown: str, link: str, depth: int | None) -> Iterator[Found]:
        """Behind one link to a folder, no other is followed, so that every walk ends."""
        try:
            real = self.real_path(link)
        except ToolError:
            return
        target = self.workspace.on_disk(real)
        with suppress(PermissionError):
            if target.is_file() and self.workspace.access(real):
                yield from self._file(shown, real)
            elif target.is_dir() and shown == link and depth != 1 and not within(link, real):
                yield from self._tree(f"{shown}/", real, depth and depth - 1)

    def _absolute(self, prefix: str) -> str:
        return f"{self.workspace.folder.rstrip('/')}/{prefix}"


def _prefix(folder: str) -> str:
    return "" if folder == "." else f"{folder}/"
