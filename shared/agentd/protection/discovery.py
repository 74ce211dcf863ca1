"""Working out what is protected in a workspace, as it is now."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

from agentd.actors.grants import Access, Grants, within
from agentd.executables import search_path
from agentd.git import Git
from agentd.links import locate
from agentd.protection import git_config
from agentd.protection.new_repositories import CONTROL_FILES
from agentd.protection.rebuilt import holds_dependencies
from agentd.protection.repositories import Repositories, git_folder_of, top_of
from agentd.protection.rules import Protections, Reason
from agentd.protection.survey import Survey, join, lineage, outermost, survey

WATCHER_FOLDERS = ("events", "actors")
SAVED_WORK_FOLDER = "changes"
_PACKAGES = (
    "agentd",
    "agentd_cli",
    "agentd_embedded",
    "agentd_runner",
    "agentd_watcher",
    "agentd_worker",
)
_LARGEST_KEY = 1024 * 1024


@dataclass(frozen=True)
class Site:
    """A run's workspace on this machine. All paths but those of the grants are absolute."""

    folder: str
    grants: Grants
    git: Git
    watcher_home: str
    internal: tuple[str, ...]  # agentd's own state
    mcp_files: tuple[str, ...]

    @cached_property
    def repositories(self) -> Repositories:
        return Repositories(self.git)

    @cached_property
    def fixed(self) -> list[tuple[str, Reason]]:
        """The protections that depend on how agentd is set up, not on what the workspace holds."""
        places = {
            Reason.INTERNAL: self.internal,
            Reason.WATCHER: [f"{self.watcher_home}/{name}" for name in WATCHER_FOLDERS],
            Reason.MCP_COMMAND: self.mcp_files,
        }
        fixed = []
        for reason, paths in places.items():
            for path in paths:
                if inside := "." if within(self.folder, path) else locate(self.folder, path):
                    fixed.append((inside, reason))
        programs = set(self.below_the_top(_programs(self)))  # a grant of .venv covers .venv/bin
        return fixed + [(path, Reason.PROGRAMS) for path in outermost(programs)]

    def run_by_git(self, top: Path) -> list[str]:
        """The hooks and configs of that repository which lie among the workspace's files."""
        return self.below_the_top(git_config.files_that_git_runs(self.git, top))

    def below_the_top(self, paths: Iterable[Path]) -> list[str]:
        inside = (locate(self.folder, str(path)) for path in paths)
        return [path for path in inside if path and path != "."]


def discover(site: Site, saved: Set[str]) -> Protections:
    """A tracked file that the run has `saved` stays visible, also once an actor has edited it."""
    found = survey(site.folder)
    protections = Protections(found, site.grants)
    for path, reason in [*site.fixed, *_of_the_machine(found)]:
        protections.add(path, reason)
    _protect_repositories(site, protections)
    for path in found.secrets:
        if not any(holds_dependencies(found, p, site.repositories) for p in lineage(path)):
            _protect_secret(site, protections, path, saved)
    _hide_staged_secrets(site, protections)
    return protections


def _programs(site: Site) -> Iterator[Path]:
    """The folders on PATH, the environments around them, and agentd's own installation."""
    for entry in map(Path, search_path(site.folder)):
        yield entry
        if any(os.path.lexists(entry.parent / mark) for mark in ("pyvenv.cfg", "conda-meta")):
            yield entry.parent
    yield from map(Path, (sys.prefix, sys.base_prefix))
    yield from _own_source()


@cache
def _own_source() -> list[Path]:
    """agentd's packages, and the folders around them, where another module could be put."""
    origins = (spec.origin for spec in map(find_spec, _PACKAGES) if spec and spec.origin)
    return [folder for origin in origins for folder in Path(origin).parents[:2]]


def _of_the_machine(found: Survey) -> Iterator[tuple[str, Reason]]:
    for path in (*found.special, *found.closed):
        yield path, Reason.INTERNAL
    for home in found.watcher_homes:
        for name in WATCHER_FOLDERS:
            yield join(home, name), Reason.WATCHER
        if SAVED_WORK_FOLDER in found.listings[home]:
            yield join(home, SAVED_WORK_FOLDER), Reason.INTERNAL


def _protect_repositories(site: Site, protections: Protections) -> None:
    found = protections.survey
    for path in (*found.git_folders, *found.git_pointers):
        if path.rpartition("/")[2].lower() == ".git" or ".git" not in path.split("/"):
            protections.add(path, Reason.REPOSITORY)
    for folder in found.git_folders:
        for name in (name for name in CONTROL_FILES if name in found.listings[folder]):
            protections.add(path := join(folder, name), Reason.RUN_BY_GIT)
            if name in git_config.CONFIG_FILES:
                file = Path(found.absolute(path))
                protections.substitutes[path] = git_config.without_credentials(site.git, file)
        for name in git_config.SECRETS_OF_A_GIT_FOLDER:
            if name in found.listings[folder]:
                protections.add(join(folder, name), Reason.SECRET)
    for path in found.git_pointers:
        protections.add(path, Reason.GIT_POINTER)
    dot_gits = (Path(found.absolute(path)) for path in (*found.git_folders, *found.git_pointers))
    tops = {path.parent for path in dot_gits if path.name == ".git"} | {top_of(Path(site.folder))}
    for top in filter(None, tops):
        for path in site.run_by_git(top):
            protections.add(path, Reason.RUN_BY_GIT)


def _protect_secret(site: Site, protections: Protections, named: str, saved: Set[str]) -> None:
    """If the name is that of a link, it is the link's target that is protected."""
    path = locate(site.folder, named)
    if path is None or path == "." or not os.path.lexists(file := Path(site.folder, path)):
        return
    if file.is_dir():
        _protect_secret_folder(site, protections, named, path, saved)
    elif (committed := site.repositories.committed(file)) is None:
        if not _is_only_certificates(file):
            protections.add(path, Reason.SECRET)
    elif path in saved or _has_content(file, committed):
        protections.tracked_secrets.append(path)
    else:
        protections.add(path, Reason.EDITED_SECRET)
        protections.substitutes[path] = committed


def _protect_secret_folder(
    site: Site, protections: Protections, named: str, path: str, saved: Set[str]
) -> None:
    found = protections.survey
    if named != path and holds_dependencies(found, path, site.repositories):
        return  # a link named .env that leads to a virtual environment
    if not site.repositories.tracks_files_in(Path(site.folder, path)):
        protections.add(path, Reason.SECRET)
        return
    for folder in (folder for folder in found.listings if within(folder, path)):
        for file in (join(folder, name) for name in found.listings[folder].files):
            if not Path(site.folder, file).is_dir():
                _protect_secret(site, protections, file, saved)


def _hide_staged_secrets(site: Site, protections: Protections) -> None:
    """`git add -A` puts a secret in the index, from where `git diff --cached` would print it."""
    by_top = defaultdict(list)
    for path, reason in protections.reasons.items():
        if reason.is_a_secret:
            by_top[top_of(Path(site.folder, path).parent)].append(Path(site.folder, path))
    for top in filter(None, by_top):
        place = locate(site.folder, str(git_folder_of(top) / "index"))
        # An index that actors may write cannot be replaced.
        is_read_only = place and protections.judge(place, site.grants).access == Access.READ
        if place and is_read_only and (index := site.repositories.index_without(top, by_top[top])):
            protections.add(place, Reason.REPOSITORY)
            protections.substitutes[place] = index


def _is_only_certificates(file: Path) -> bool:
    with suppress(OSError):
        if file.suffix.lower() == ".pem" and file.is_file() and file.stat().st_size < _LARGEST_KEY:
            data = file.read_bytes()
            return b"-----BEGIN " in data and b"PRIVATE KEY" not in data
    return False


def _has_content(file: Path, committed: bytes) -> bool:
    """Line ends do not count, since git may have converted them."""
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= 2 * len(committed):
            return file.read_bytes().replace(b"\r\n", b"\n") == committed.replace(b"\r\n", b"\n")
    return False
