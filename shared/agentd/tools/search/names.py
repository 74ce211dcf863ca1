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


def matching_files(walk: Walk, glob: str, place: str) -> str:
    base = walk.workspace.on_disk(walk.real_path(place))
    if not base.is_dir():
        raise ToolError(f"{place} is not a folder.")
    *folders, last = glob.split("/")
    fixed: list[str] = []
    for name in folders:  # one that exists as it is written, such as app/[id], is no pattern
        if wildcards.is_magic(name, flags=_FLAGS) and not os.path.lexists(Path(base, *fixed, name)):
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


def name_filter(glob: str, top: str) -> Callable[[str], bool]:
    """Which of the files under `top` a pattern chooses.

    One with no slash is for names at any depth. One with a slash may begin at `top` or at the
    workspace. A `!` before it turns it around.
    """
    wanted, glob = not glob.startswith("!"), glob.removeprefix("!")
    if "/" not in glob:
        matches_name = _matcher(glob)
        return lambda path: matches_name(path.rpartition("/")[2]) == wanted
    glob = glob.removeprefix("./").removeprefix("/")
    matches, skip = _matcher(f"{glob}**" if glob.endswith("/") else glob), _skipped(top)
    return lambda path: (matches(path) or matches(path[skip:])) == wanted


def _skipped(top: str) -> int:
    """How many characters of a path under `top` are those of `top`."""
    return 0 if top == "." else len(top) + 1


def _matcher(glob: str) -> Callable[[str], bool]:
    try:
        pattern = regex.compile("|".join(wildcards.translate(glob, flags=_FLAGS)[0]))
    except Exception as error:  # wcmatch does not make its errors public
        raise ToolError(f"The glob cannot be used: {error}") from None
    return lambda path: bool(pattern.match(path, timeout=PATTERN_SECONDS))
