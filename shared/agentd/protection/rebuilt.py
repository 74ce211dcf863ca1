"""Folders that a tool rebuilds. They are writable, and not saved."""

import re
from collections.abc import Set
from pathlib import Path

from agentd.protection.repositories import Repositories
from agentd.protection.survey import Survey

_BUILD_OR_CACHE = re.compile(
    r"""_?build | dist | target | obj | coverage | htmlcov | cmake-build-.* | .*\.egg-info
      | \.(cache|tox|nox|eggs|next|nuxt|turbo|vite|gradle|svelte-worker|angular|dart_tool|terraform)
      | \.(mypy|pytest|ruff|import_linter)_cache | \.(parcel|sass|zig)-cache
    """,
    re.VERBOSE,
)


def holds_dependencies(found: Survey, folder: str, repositories: Repositories) -> bool:
    """Whether it is a virtual environment, a conda environment or `node_modules`."""
    if folder == "." or (listing := found.listings.get(folder)) is None:
        return False
    is_environment = "pyvenv.cfg" in listing.files or "conda-meta" in listing.folders
    if not is_environment and folder.rpartition("/")[2] != "node_modules":
        return False
    return not repositories.tracks_files_in(Path(found.absolute(folder)))


def rebuilt_folders(found: Survey, repositories: Repositories, saved: Set[str]) -> set[str]:
    """The dependency, build and cache folders, less those that the run has `saved` already."""
    rebuilt: set[str] = set()
    inside: set[str] = set()
    if_ignored: dict[Path, str] = {}
    for folder, listing in found.listings.items():  # each comes after the one that holds it
        parent, _, name = folder.rpartition("/")
        if folder == "." or folder in saved:
            continue
        if parent in rebuilt or parent in inside:
            inside.add(folder)
        elif holds_dependencies(found, folder, repositories):
            rebuilt.add(folder)
        elif "CACHEDIR.TAG" in listing.files or name == "__pycache__":
            if not repositories.tracks_files_in(Path(found.absolute(folder))):
                rebuilt.add(folder)
        elif _BUILD_OR_CACHE.fullmatch(name):
            if_ignored[Path(found.absolute(folder))] = folder
    ignored = repositories.ignored(if_ignored)
    return rebuilt | {
        if_ignored[path] for path in ignored if not repositories.tracks_files_in(path)
    }
