"""Leaving the files that git ignores out of a private copy's changes."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentd.changes.content_store import ContentStore
from agentd.changes.copies.record import CopyRecord
from agentd.changes.copies.site import CopySite
from agentd.changes.entries import Changes
from agentd.protection.discovery import Site
from agentd.protection.survey import lineage


def has_ignore_rules(path: str) -> bool:
    return path == ".gitignore" or path.endswith("/.gitignore")


def without_ignored(changes: Changes, site: CopySite) -> Changes:
    """A new folder that holds only ignored files is left out with them."""

    def is_reachable(path: str) -> bool:  # git refuses a path that leads through a link
        parent = Path(site.folder, path).parent
        return os.path.realpath(parent) == str(parent)

    names = {
        f"{path}/" if all(entry.is_folder for entry in change if entry) else path: path
        for path, change in changes.items()
        if path != "." and is_reachable(path)
    }
    ignored = {names[name] for name in site.repositories.untracked_and_ignored(names)}
    files = (p for p, change in changes.items() if change.concerns_a_file and p not in ignored)
    needed = {above for path in files for above in lineage(path)}
    holders = {p for path in ignored for p in lineage(path) if p in changes and not changes[p].old}
    left_out = (ignored | holders) - needed
    return {path: change for path, change in changes.items() if path not in left_out}


@contextmanager
def earlier_ignore_rules(
    workspace: Site, record: CopyRecord, store: ContentStore, within: Path
) -> Iterator[CopySite]:
    """A temporary folder that has only the `.gitignore` files of the copy's base."""
    base = record.base.files.entries(store)
    rules = {path: entry for path, entry in base.items() if has_ignore_rules(path)}
    with tempfile.TemporaryDirectory(dir=within) as root:
        (top := Path(root, record.prefix)).mkdir(parents=True, exist_ok=True)
        store.check_out(store.tree_of(rules), str(top))
        copy_outer_ignore_rules(workspace, record.prefix, Path(root))
        yield CopySite.of(workspace, top)


def copy_outer_ignore_rules(workspace: Site, prefix: str, root: Path) -> None:
    """Those of a repository whose top lies above the workspace."""
    outer = zip(Path(prefix).parents, Path(workspace.folder).parents, strict=False)
    for in_copy, original in outer:
        with suppress(OSError):
            shutil.copyfile(original / ".gitignore", root / in_copy / ".gitignore")
