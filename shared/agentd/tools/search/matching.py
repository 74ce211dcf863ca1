"""Finding files and lines. The `regex` module lets a pattern time out, as `re` does not."""

import itertools
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import regex
from wcmatch import glob as wildcards
from wcmatch._wcparse import PatternLimitException

from agentd.actors.grants import Access
from agentd.errors import ToolError
from agentd.tools.file_access import is_binary, read_file
from agentd.tools.search.walk import Found, walk
from agentd.tools.workspace import Workspace

MOST_LINES = 1000
LINE_CHARACTERS = 400
PATTERN_SECONDS = 5.0  # on one file
SEARCH_SECONDS = 60.0
_FLAGS = wildcards.GLOBSTAR | wildcards.BRACE | wildcards.DOTGLOB | wildcards.CASE


def _listing(lines: Iterator[str], nothing: str) -> str:
    try:
        found = list(itertools.islice(lines, MOST_LINES + 1))
    except TimeoutError:
        raise ToolError("The search took too long. Simplify the pattern, or search less.") from None
    if len(found) > MOST_LINES:
        found[-1] = f"[Only the first {MOST_LINES} are shown. Narrow the search.]"
    return "\n".join(found) or nothing


def _searchable(workspace: Workspace, path: str) -> str:
    real = workspace.resolve(path)
    return real if workspace.leads_to_a_grant(real) else workspace.check(path, Access.READ)


def matching_files(workspace: Workspace, glob: str) -> str:
    *folders, last = glob.split("/")
    fixed: list[str] = []
    for name in folders:  # one that exists as it is written, such as app/[id], is no pattern
        if wildcards.is_magic(name, flags=_FLAGS) and not os.path.lexists(
            Path(workspace.folder, *fixed, name)
        ):
            break
        fixed.append(name)
    rest = "/".join([*folders[len(fixed) :], last or "*"])
    top = _searchable(workspace, "/".join([*fixed, ""]) or ".")
    try:
        pattern = regex.compile("|".join(wildcards.translate(rest, flags=_FLAGS)[0]))
    except (PatternLimitException, regex.error) as error:
        raise ToolError(f"The pattern cannot be used: {error}") from None
    skip = 0 if top == "." else len(top) + 1
    depth = None if "**" in rest else rest.count("/") + 1

    def matches() -> Iterator[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            for path, _, _ in walk(workspace, top, depth):
                if pattern.match(path[skip:], timeout=PATTERN_SECONDS):
                    yield path

    hint = "" if "**" in rest else " Use ** to look inside folders."
    return _listing(matches(), f"No file matches, apart from any that git ignores.{hint}")


def matching_lines(workspace: Workspace, expression: str, place: str) -> str:
    try:
        pattern = regex.compile(expression, regex.MULTILINE)
    except (regex.error, RecursionError) as error:
        raise ToolError(f"The pattern is not a regular expression: {error}") from None
    deadline = time.monotonic() + SEARCH_SECONDS

    def matches() -> Iterator[str]:
        for path, folder, name in _files(workspace, place):
            if time.monotonic() > deadline:
                raise TimeoutError
            try:
                if (data := workspace.substitute(path)) is None:
                    data, _ = read_file(name, folder)
            except (OSError, ToolError):
                continue
            if not is_binary(data):
                yield from _lines(pattern, path, data)

    return _listing(matches(), "No line matches, apart from any in files that git ignores.")


def _files(workspace: Workspace, path: str) -> Iterator[Found]:
    real = _searchable(workspace, path)
    if Path(workspace.folder, real).is_file():
        parent, _, name = workspace.check(path, Access.READ).rpartition("/")
        with workspace.open_folder(parent) as folder:
            yield real, folder, name
    else:
        yield from walk(workspace, real)


def _lines(pattern: regex.Pattern[str], path: str, data: bytes) -> Iterator[str]:
    text = data.decode("utf-8", "replace").removeprefix("\ufeff").replace("\r\n", "\n")
    position, number = 0, 1
    while position < len(text):
        match = pattern.search(text, position, concurrent=True, timeout=PATTERN_SECONDS)
        if not match or (match.start() == len(text) and text.endswith("\n")):
            return
        start = text.rfind("\n", 0, match.start()) + 1
        stop = text.find("\n", match.start())
        stop = len(text) if stop < 0 else stop
        number += text.count("\n", position, start)
        shown = max(start, match.start() - LINE_CHARACTERS // 2)
        yield f"{path}:{number}:{text[shown : min(stop, shown + LINE_CHARACTERS)]}"
        position, number = stop + 1, number + 1
