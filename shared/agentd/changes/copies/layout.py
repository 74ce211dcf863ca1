"""Deciding what a private copy gets of a folder: what is copied, shared, hidden or left empty."""

import os
import stat
from collections.abc import Callable, Set
from contextlib import suppress
from pathlib import Path

from agentd.actors.grants import Access, read_write
from agentd.changes import snapshot
from agentd.changes.copies.record import Layout
from agentd.changes.snapshot import Found, Snapshot, find_writable
from agentd.errors import AgentdError
from agentd.folders import open_below
from agentd.protection.discovery import Site
from agentd.protection.rebuilt import holds_dependencies, rebuilt_folders
from agentd.protection.rules import Protections, Reason
from agentd.protection.survey import lineage, outermost

# What these protect is ordinary content. It is copied, and stays read-only in the copy.
_COPIED = (Reason.PROGRAMS, Reason.MCP_COMMAND, Reason.RUN_BY_GIT)
_CACHES_IN_NODE_MODULES = (".cache", ".vite", ".vite-temp")


def copyable(protections: Protections) -> Protections:
    """The same protections, under which all that a copy holds counts as writable."""
    reasons = {path: why for path, why in protections.reasons.items() if why not in _COPIED}
    return Protections(protections.survey, read_write(protections.run_grants), reasons)


def lies_in(path: str, places: Set[str]) -> bool:
    return not places.isdisjoint(lineage(path))


def find_layout(
    site: Site,
    protections: Protections,
    copy_id: str,
    earlier: Snapshot | None,
    save: Callable[[Found], Snapshot],
) -> Layout:
    """The layout of the folder of `site`. A folder that was saved `earlier` is no cache."""
    survey, judged = protections.survey, copyable(protections)
    rebuilt = rebuilt_folders(survey, site.repositories, set(earlier.modes if earlier else ()))
    dependencies = {path for path in rebuilt if holds_dependencies(survey, path, site.repositories)}
    found = find_writable(judged, rebuilt | set(survey.git_folders))
    unsaved = snapshot.too_large(found, None) | snapshot.unreadable(found, site.folder)
    unsaved = snapshot.few_enough(unsaved)
    if "." in unsaved:
        raise AgentdError("the workspace has too many files that are too large to copy.")
    if unsaved:
        found = {path: status for path, status in found.items() if not lies_in(path, unsaved)}
    left_out = {*dependencies, *unsaved, *survey.git_folders, *survey.git_pointers}
    left_out = outermost(left_out | {path for path in judged.reasons if path not in found})
    hidden = {path for path in left_out if _is_withheld(path, judged)}
    caches = [path for path in rebuilt - dependencies if Path(path).name != "__pycache__"]
    reasons = {p: why for p, why in protections.reasons.items() if p in found or p in hidden}
    return Layout(
        files=save(found),
        shared=dict.fromkeys(sorted(left_out - hidden), copy_id),
        caches=[path for path in caches if not lies_in(path, left_out)]
        + _caches_in(site.folder, dependencies - hidden),
        ignored_caches=[p for p in caches if "CACHEDIR.TAG" not in survey.listings[p].files],
        protected={path: reason.name for path, reason in reasons.items()},
        stand_ins={path: Path(site.folder, path).is_dir() for path in sorted(left_out)},
        visible_secrets=[path for path in protections.tracked_secrets if path in found],
    )


def _is_withheld(path: str, judged: Protections) -> bool:
    if (reason := judged.reasons.get(path)) is None:
        return False
    if reason is Reason.EDITED_SECRET:  # its committed version is shown over the stand-in
        return True
    return not reason.access and judged.judge(path, judged.run_grants).access == Access.NONE


def _caches_in(folder: str, dependencies: Set[str]) -> list[str]:
    packages = (path for path in dependencies if Path(path).name == "node_modules")
    caches = (f"{path}/{name}" for path in packages for name in _CACHES_IN_NODE_MODULES)
    return [path for path in caches if make_mount_point(folder, path)]


def make_mount_point(folder: str, path: str) -> bool:
    """Gives whether it is there. A folder can be mounted in a read-only one only over another."""
    parent, _, name = path.rpartition("/")
    with suppress(OSError), open_below(folder, parent) as descriptor:
        with suppress(OSError):
            os.mkdir(name, dir_fd=descriptor)
        return stat.S_ISDIR(os.lstat(name, dir_fd=descriptor).st_mode)
    return False
