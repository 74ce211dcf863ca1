"""Walking the files that an actor may read, as git would see them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentd.errors import ToolError
from agentd.tools.file_access import read_file
from agentd.tools.search.gitignore import IgnoreFile, from_the_repository, is_ignored
from agentd.tools.workspace import FOLDER, Workspace

Found = tuple[str, int, str]  # a file's path, its open folder, and its name there


def walk(workspace: Workspace, top: str, depth: int | None = None) -> Iterator[Found]:
    """The files under `top`, in order. A folder that is asked for by name is never ignored."""
    rules, prefix = from_the_repository(Path(workspace.folder)), ""
    for name in Path(top).parts:
        with workspace.open_folder(prefix.rstrip("/")) as folder:
            rules = _with_own_rules(rules, folder, prefix)
        prefix += f"{name}/"
        rules = [] if is_ignored(rules, prefix) else rules
    with workspace.open_folder(top) as folder:
        yield from _walk(workspace, folder, prefix, rules, depth)


def _with_own_rules(outer: list[IgnoreFile], folder: int, prefix: str) -> list[IgnoreFile]:
    with suppress(OSError, ToolError):
        return [IgnoreFile(read_file(".gitignore", folder)[0], prefix=prefix), *outer]
    return outer


def _walk(
    workspace: Workspace, folder: int, prefix: str, outer: list[IgnoreFile], depth: int | None
) -> Iterator[Found]:
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    rules = _with_own_rules(outer, folder, prefix)
    readable = workspace.access(prefix.rstrip("/") or ".")
    for entry in entries:
        name, path = entry.name, prefix + entry.name
        if entry.is_file(follow_symlinks=False):
            granted = workspace.access(path) if path in workspace.boundaries else readable
            if granted and not is_ignored(rules, path):
                yield path, folder, name
        elif entry.is_dir(follow_symlinks=False) and name != ".git" and depth != 1:
            wanted = workspace.access(path) or workspace.leads_to_a_grant(path)
            if not wanted or is_ignored(rules, f"{path}/"):
                continue
            try:
                below = os.open(name, FOLDER, dir_fd=folder)
            except OSError:
                continue
            try:
                yield from _walk(workspace, below, f"{path}/", rules, depth and depth - 1)
            finally:
                os.close(below)
