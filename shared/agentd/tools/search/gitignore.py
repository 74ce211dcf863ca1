"""git's ignore rules, fast enough to ask about every file of a large tree."""

import os
from contextlib import suppress
from pathlib import Path

import regex
from pathspec import GitIgnoreSpec

_ANYWHERE = "^(?:.+/)?"


class IgnoreFile:
    """It lies at `prefix` in the workspace, or above it, with `lead` the way down from there."""

    def __init__(self, data: bytes, *, prefix: str = "", lead: str = "") -> None:
        self._skip, self._lead = len(prefix), lead
        self._rules: list[tuple[regex.Pattern[str], bool]] = []
        of_names, of_paths = ["(?!)"], ["(?!)"]
        for line in reversed(data.decode("utf-8-sig", "replace").splitlines()):
            with suppress(ValueError, regex.error):  # git, too, passes over what it cannot read
                for rule in GitIgnoreSpec.from_lines([line]).patterns:
                    if rule.include is None or not rule.regex:
                        continue
                    # A rule need not match what is in a folder: the walk enters no ignored one.
                    source = rule.regex.pattern.replace("(?P<ps_d>/)", "/$")
                    self._rules.append((regex.compile(source), rule.include))
                    if source.startswith(_ANYWHERE) and "/" not in line.strip().rstrip("/"):
                        of_names.append(source.removeprefix(_ANYWHERE))
                    else:
                        of_paths.append(source if source.startswith("^") else f".*{source}")
        self._any_name = regex.compile("|".join(of_names)).match
        self._any_path = regex.compile("|".join(of_paths)).match

    def ignores(self, path: str) -> bool | None:
        """None if it has no opinion. A folder's path ends in a slash."""
        path = self._lead + path[self._skip :]
        if self._any_name(path, path.rfind("/", 0, -1) + 1, timeout=1) or self._any_path(
            path, timeout=1
        ):
            for rule, ignored in self._rules:
                if rule.search(path, timeout=1):
                    return ignored
        return None


def is_ignored(files: list[IgnoreFile], path: str) -> bool:
    """The innermost file comes first."""
    for file in files:
        if (verdict := file.ignores(path)) is not None:
            return verdict
    return False


def from_the_repository(workspace: Path) -> list[IgnoreFile]:
    """The rules that lie outside the workspace, unless they would hide it whole."""
    places = [workspace, *workspace.parents]
    top = next((n for n, place in enumerate(places) if (place / ".git").exists()), None)
    if top is None:
        return []
    sources = [(place, ".gitignore") for place in places[1 : top + 1]]
    files = []
    for place, name in [*sources, (places[top], ".git/info/exclude")]:
        if (place / name).is_file() and os.access(place / name, os.R_OK):
            lead = "".join(f"{part}/" for part in workspace.relative_to(place).parts)
            files.append(IgnoreFile((place / name).read_bytes(), lead=lead))
    return [] if top and is_ignored(files, "") else files
