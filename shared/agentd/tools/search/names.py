"""Finding files by their names."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import regex
from wcmatch import glob as wildcards

from agentd.errors import ToolError
from agentd.tools.search.limits import PATTERN_SECONDS, in_time, listing
from agentd.tools.search.walk import Walk

_FLAGS = wildcards.GLOBSTAR | wildcards.BRACE | wildcards.DOTGLOB | wildcards.CASE
_BETWEEN_COMMAS = regex.compile(r"(?:\{[^}]*\}|[^,])+")


def matching_files(walk: Walk, glob: str, place: str) -> str:
    base = walk.real_path(place)

    def on_disk(*names: str) -> Path:
        return walk.workspace.on_disk(str(Path(base, *names)))

    if not on_disk().is_dir():
        raise ToolError(f"{place} is not a folder.")
    if not wildcards.is_magic(glob, flags=_FLAGS) and on_disk(glob).is_dir():
        glob = str(Path(glob, "*"))
    *folders, last = glob.split("/")
    fixed: list[str] = []
    for name in folders:  # one that exists as it is written, such as app/[id], is no pattern
        if wildcards.is_magic(name, flags=_FLAGS) and not os.path.lexists(on_disk(*fixed, name)):
            break
        fixed.append(name)
    rest = "/".join([*folders[len(fixed) :], last or "*"])
    top = walk.real_path(str(Path(place, "/".join([*fixed, ""]))))
    matches, skip = _matcher(rest), _skipped(top)
    depth = None if "**" in rest else rest.count("/") + 1

    def paths() -> Iterator[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            for file in in_time(walk.files(top, depth)):
                if matches(file.path[skip:]) and not file.is_ignored():
                    yield file.path

    hint = "" if "**" in rest else " Use ** to look inside folders."
    return listing(paths()) or f"No file matches, apart from any that git ignores.{hint}"


def name_filter(globs: str, top: str) -> Callable[[str], bool]:
    """Which of the files under `top` some patterns choose. A `!` before one leaves files out."""
    patterns = [pattern.strip() for pattern in _BETWEEN_COMMAS.findall(globs) if pattern.strip()]
    chosen = [_path_matcher(pattern, top) for pattern in patterns if pattern[0] != "!"]
    left_out = [_path_matcher(pattern[1:], top) for pattern in patterns if pattern[0] == "!"]

    def is_chosen(path: str) -> bool:
        is_wanted = not chosen or any(matches(path) for matches in chosen)
        return is_wanted and not any(matches(path) for matches in left_out)

    return is_chosen


def _path_matcher(glob: str, top: str) -> Callable[[str], bool]:
    """With no slash, it is for names at any depth. Else it begins at `top` or at the workspace."""
    if "/" not in glob:
        matches_name = _matcher(glob)
        return lambda path: matches_name(path.rpartition("/")[2])
    glob = glob.removeprefix("./").removeprefix("/")
    matches, skip = _matcher(f"{glob}**" if glob.endswith("/") else glob), _skipped(top)
    return lambda path: matches(path) or matches(path[skip:])


def _skipped(top: str) -> int:
    """How many characters of a path under `top` are those of `top`."""
    return 0 if top == "." else len(top) + 1


def _matcher(glob: str) -> Callable[[str], bool]:
    try:
        pattern = regex.compile("|".join(wildcards.translate(glob, flags=_FLAGS)[0]) or "(?!)")
    except Exception as error:  # wcmatch does not make its errors public
        raise ToolError(f"The glob cannot be used: {error}") from None
    return lambda path: bool(pattern.match(path, timeout=PATTERN_SECONDS))
