"""The `files` capability: which paths an actor may read or write, decided from names alone."""

import posixpath
from collections.abc import Iterable
from enum import IntEnum
from typing import Literal

from msgspec import Struct

from agentd.actors.secrets import is_secret_file, is_secret_folder

Mode = Literal["read-only", "read-write"]


class Access(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


class Grant(Struct, frozen=True):
    """A file or folder. `path` is normal and relative to the workspace, which is `.`."""

    path: str
    mode: Mode

    @property
    def access(self) -> Access:
        return Access.WRITE if self.mode == "read-write" else Access.READ


Grants = tuple[Grant, ...]
WHOLE_WORKSPACE: Grants = (Grant(".", "read-write"),)


def normal_path(path: str) -> str:
    """The path of a grant, from the way that users and models write it."""
    folder, _, last = path.strip().rpartition("/")
    while last in ("*", "**"):
        path = folder
        folder, _, last = path.rpartition("/")
    normal = posixpath.normpath(path.strip() or ".")
    if normal.startswith(("/", "~")) or normal.split("/")[0] == ".." or "\0" in normal:
        raise ValueError(f'"{path}" is outside the workspace. Give a path relative to it.')
    if "*" in normal:
        raise ValueError(f'"{path}" is a pattern. Name a file or a folder.')
    return normal


def within(path: str, folder: str) -> bool:
    return folder == "." or path == folder or path.startswith(folder + "/")


def relative(path: str, folder: str) -> str:
    return path if folder == "." else path[len(folder) + 1 :] or "."


def covering(grants: Grants, path: str) -> Grant | None:
    """The grant that decides about a path: the longest match, and of two such the stricter."""
    matches = (grant for grant in grants if within(path, grant.path))
    return max(matches, key=lambda g: (g.path != ".", len(g.path), -g.access), default=None)


def access(grants: Grants, path: str) -> Access:
    """What the grants give, with secrets hidden and `.git` read-only unless they name them."""
    if (grant := covering(grants, path)) is None:
        return Access.NONE
    unnamed = relative(path, grant.path).lower().split("/")
    if is_secret_file(unnamed[-1]) or any(map(is_secret_folder, unnamed)):
        return Access.NONE
    return min(grant.access, Access.READ) if ".git" in unnamed else grant.access


def narrow_files(parent: Grants, wanted: Grants) -> Grants:
    """The child's grants: those it asked for, and its parent's restrictions beneath them."""
    for grant in wanted:
        if grant.access > access(parent, grant.path):
            raise ValueError(f'{grant.mode} access to "{grant.path}"')
    kept = [g for g in parent if g.access == Access.READ and access(wanted, g.path) > g.access]
    return tuple(dict.fromkeys([*wanted, *kept]))


def read_only(grants: Iterable[Grant]) -> Grants:
    return tuple(Grant(grant.path, "read-only") for grant in grants)


def read_write(grants: Iterable[Grant]) -> Grants:
    return tuple(Grant(grant.path, "read-write") for grant in grants)


def rebase(grants: Grants, folder: str) -> Grants:
    """The same authority, for an actor whose workspace is a folder of this one."""
    inside = [Grant(relative(g.path, folder), g.mode) for g in grants if within(g.path, folder)]
    if top := access(grants, folder):
        inside.append(Grant(".", "read-write" if top == Access.WRITE else "read-only"))
    return tuple(dict.fromkeys(inside))
