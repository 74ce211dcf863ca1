"""Walking the files that an actor may read, as git would see them."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

import regex
from pathspec import GitIgnoreSpec

from agentd.actors.grants import is_secret
from agentd.errors import ToolError
from agentd.tools.files import open_file
from agentd.tools.workspace import FOLDER, Workspace

Found = tuple[str, int, str]  # a file's path, its open folder, and its name there


class _IgnoreFile:
    def __init__(self, prefix: str, text: str) -> None:
        self._prefix = prefix
        self._rules: list[tuple[regex.Pattern[str], bool]] = []
        for line in text.splitlines():
            with suppress(ValueError):  # git, too, passes over a line that it cannot read
                for rule in GitIgnoreSpec.from_lines([line]).patterns:
                    if rule.include is not None and rule.regex:
                        self._rules.append(
                            (regex.compile(_own_name(rule.regex.pattern)), rule.include)
                        )
        self._rules.reverse()
        anywhere = "^(?:.+/)?"
        sources = [rule.pattern for rule, _ in self._rules]
        floating = "|".join(s.removeprefix(anywhere) for s in sources if s.startswith(anywhere))
        anchored = "|".join(s for s in sources if not s.startswith(anywhere))
        self._any_rule = regex.compile(f"(?:^|/)(?:{floating or '(?!)'})|{anchored or '(?!)'}")

    def ignores(self, path: str) -> bool | None:
        """None if it has no opinion. Most paths are settled by one search."""
        path = path[len(self._prefix) :]
        if self._any_rule.search(path, timeout=1):
            for rule, ignored in self._rules:
                if rule.search(path, timeout=1):
                    return ignored
        return None


def _own_name(source: str) -> str:
    """A rule that matches a folder but not what is in it: the walk enters no ignored folder."""
    return source.replace("(?P<ps_d>/)", "/$")


def _with_ignore_file(outer: list[_IgnoreFile], folder: int, prefix: str) -> list[_IgnoreFile]:
    with suppress(OSError, ToolError), open_file(".gitignore", folder) as file:
        return [_IgnoreFile(prefix, file.read().decode("utf-8-sig", "replace")), *outer]
    return outer


def _ignored(files: list[_IgnoreFile], path: str) -> bool:
    for file in files:
        if (verdict := file.ignores(path)) is not None:
            return verdict
    return False


def walk(workspace: Workspace, top: str, depth: int | None = None) -> Iterator[Found]:
    """The files under `top`, in order. A folder that is asked for by name is never ignored."""
    ignore_files: list[_IgnoreFile] = []
    names = top.split("/") if top != "." else []
    for above in ("".join(f"{name}/" for name in names[:n]) for n in range(len(names))):
        with workspace.open_folder(above.rstrip("/")) as folder:
            ignore_files = _with_ignore_file(ignore_files, folder, above)
    prefix = "" if top == "." else f"{top}/"
    if prefix and _ignored(ignore_files, prefix):
        ignore_files = []
    with workspace.open_folder(top) as folder:
        yield from _walk(workspace, folder, prefix, ignore_files, depth)


def _walk(
    workspace: Workspace, folder: int, prefix: str, outer: list[_IgnoreFile], depth: int | None
) -> Iterator[Found]:
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    has_own = any(entry.name == ".gitignore" for entry in entries)
    ignore_files = _with_ignore_file(outer, folder, prefix) if has_own else outer
    may_read = _reader(workspace, prefix)
    for entry in entries:
        name, path = entry.name, prefix + entry.name
        if entry.is_file(follow_symlinks=False):
            if may_read(name) and not _ignored(ignore_files, path):
                yield path, folder, name
        elif entry.is_dir(follow_symlinks=False) and name != ".git" and depth != 1:
            wanted = workspace.access(path) or workspace.leads_to_a_grant(path)
            if wanted and not _ignored(ignore_files, f"{path}/"):
                try:
                    below = os.open(name, FOLDER, dir_fd=folder)
                except OSError:
                    continue
                try:
                    yield from _walk(
                        workspace, below, f"{path}/", ignore_files, depth and depth - 1
                    )
                finally:
                    os.close(below)


def _reader(workspace: Workspace, prefix: str) -> Callable[[str], bool]:
    """Whether a file of this folder may be read, without asking about each in a plain folder."""
    if workspace.access(prefix.rstrip("/") or "."):
        return lambda name: not is_secret(name) or bool(workspace.access(prefix + name))
    return lambda name: bool(workspace.access(prefix + name))
