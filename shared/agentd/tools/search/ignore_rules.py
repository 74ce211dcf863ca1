"""The rules of one .gitignore file. Each is a glob, and the last that matches decides.

They are asked about a path itself, and never about the folders above it, which the walk has judged
already. pathspec cannot keep those two apart, and so misreads rules that begin with `!`.
"""

import re
from contextlib import suppress
from functools import lru_cache

import regex
from wcmatch import glob as wildcards

_FLAGS = wildcards.GLOBSTAR | wildcards.DOTGLOB | wildcards.CASE
_TRAILING_SPACES = re.compile(r"(?<!\\) +$")
_MATCH_SECONDS = 1


class IgnoreRules:
    def __init__(self, text: str) -> None:
        self._lines = [_TRAILING_SPACES.sub("", line) for line in text.splitlines()]
        for_names, for_paths = list[str](), list[str]()
        for number, line in reversed(list(enumerate(self._lines))):
            glob = line.removeprefix("!")
            if not line.startswith("#") and (expression := _translated(glob)):
                group = for_paths if "/" in glob.rstrip("/") else for_names
                group.append(f"(?P<line{number}>{expression})")
        self._for_names = regex.compile("|".join([*for_names, "(?!)"]))
        self._for_paths = regex.compile("|".join([*for_paths, "(?!)"]))

    def ignores(self, path: str) -> bool | None:
        """None if no rule matches. A folder's path ends in a slash."""
        name = path[path.rfind("/", 0, -1) + 1 :]
        matches = (
            self._for_names.match(name, timeout=_MATCH_SECONDS),
            self._for_paths.match(path, timeout=_MATCH_SECONDS),
        )
        numbers = [int(m.lastgroup.removeprefix("line")) for m in matches if m and m.lastgroup]
        return not self._lines[max(numbers)].startswith("!") if numbers else None


@lru_cache(maxsize=256)
def parse_rules(data: bytes) -> IgnoreRules:
    return IgnoreRules(data.decode("utf-8-sig", "replace"))


def _translated(glob: str) -> str:
    """Empty for a rule that cannot be read, which git passes over too."""
    # To git, a closing ** is what lies in a folder. To wcmatch, it is that folder as well.
    glob = re.sub(r"(?<![^/])\*\*(/?)$", r"**/*\1", glob.removeprefix("/"))
    with suppress(regex.error):
        expression = "|".join(wildcards.translate(glob, flags=_FLAGS)[0]) if glob else ""
        if "[" in glob:
            regex.compile(expression)
        return expression
    return ""
