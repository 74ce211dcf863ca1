"""Leaving the files that git ignores out of a private copy's changes."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from agentd.changes.content_store import ContentStore
from agentd.changes.copies.record import CopyRecord
from agentd.changes.copies.site import CopyRepositories, CopySite
from agentd.changes.entries import Changes
from agentd.protection.discovery import Site
from agentd.protection.survey import lineage


def ignored_files(folder: str, files: Iterable[str], rules: CopyRepositories) -> set[str]:
    return rules.untracked_and_ignored(_behind_no_link(folder, files))


def has_ignore_rules(path: str) -> bool:
    return path == ".gitignore" or path.endswith("/.gitignore")


def without_ignored(changes: Changes, site: CopySite, earlier: CopySite) -> Changes:
    """`earlier` has the rules that the copy began with."""
    ignored = _ignored(changes, site)
    removals = {path: change for path, change in changes.items() if not change.new}
    if earlier is not site:
        # An ignored file is not deleted because its rule has gone, as with a folder that has both.
        ignored |= _ignored(removals, earlier)
    new_and_ignored = {path for path in ignored if not changes[path].old}
    ignored -= _moved_from(removals.keys() - ignored, new_and_ignored, earlier)
    return _without(changes, ignored)


def no_longer_ignored(paths: Iterable[str], site: CopySite, earlier: CopySite) -> set[str]:
    were = earlier.repositories.untracked_and_ignored(paths)
    return were - site.repositories.untracked_and_ignored(were)


def _ignored(changes: Changes, site: CopySite) -> set[str]:
    names = {
        f"{path}/" if all(entry.is_folder for entry in changes[path] if entry) else path: path
        for path in _behind_no_link(site.folder, changes.keys() - {"."})
    }
    return {names[name] for name in site.repositories.untracked_and_ignored(names)}


def _moved_from(removed: set[str], new: set[str], earlier: CopySite) -> set[str]:
    """A file that git tracks in spite of a rule is not lost when it moves to another folder."""
    new_names = {Path(path).name for path in new}
    namesakes = _behind_no_link(earlier.folder, (p for p in removed if Path(p).name in new_names))
    moved_names = {Path(path).name for path in earlier.repositories.matching_a_rule(namesakes)}
    return {path for path in new if Path(path).name in moved_names}


def _behind_no_link(folder: str, paths: Iterable[str]) -> list[str]:
    """Git refuses a path that leads through a link."""

    @cache
    def is_plain(inner: str) -> bool:
        above = inner.rpartition("/")[0]
        return not inner or (is_plain(above) and not os.path.islink(f"{folder}/{inner}"))  # noqa: PTH114 (it never raises)

    return [path for path in paths if is_plain(path.rpartition("/")[0])]


def _without(changes: Changes, ignored: set[str]) -> Changes:
    """A new folder that holds only ignored files is left out with them."""
    files = (p for p, change in changes.items() if change.concerns_a_file and p not in ignored)
    needed = {above for path in files for above in lineage(path)}
    holders = {p for path in ignored for p in lineage(path) if p in changes and not changes[p].old}
    left_out = (ignored | holders) - needed
    return {path: change for path, change in changes.items() if path not in left_out}


@contextmanager
def earlier_rules(
    workspace: Site, site: CopySite, record: CopyRecord, store: ContentStore, within: Path
) -> Iterator[CopySite]:
    """A temporary folder that has only the `.gitignore` files of the copy's base."""
    base = record.base.files.entries(store)
    rules = {path: entry for path, entry in base.items() if has_ignore_rules(path)}
    with tempfile.TemporaryDirectory(dir=within) as root:
        (top := Path(root, record.prefix)).mkdir(parents=True, exist_ok=True)
        store.check_out(store.tree_of(rules), str(top))
        copy_outer_ignore_rules(workspace, record.prefix, Path(root))
        yield CopySite.of(workspace, top, site.index)


def copy_outer_ignore_rules(workspace: Site, prefix: str, root: Path) -> None:
    """Those of a repository whose top lies above the workspace."""
    outer = zip(Path(prefix).parents, Path(workspace.folder).parents, strict=False)
    for in_copy, original in outer:
        with suppress(OSError):
            shutil.copyfile(original / ".gitignore", root / in_copy / ".gitignore")
