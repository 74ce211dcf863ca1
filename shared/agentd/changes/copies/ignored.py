"""Leaving the files that git ignores out of a private copy's changes."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import takewhile
from pathlib import Path

from agentd.changes.content_store import ContentStore
from agentd.changes.copies import folder
from agentd.changes.copies.record import CopyRecord
from agentd.changes.copies.site import CopyRepositories, CopySite
from agentd.changes.entries import Changes, compare
from agentd.protection.discovery import Site
from agentd.protection.survey import lineage


def ignored_files(top: str, files: Iterable[str], rules: CopyRepositories) -> set[str]:
    return rules.untracked_and_ignored(_behind_no_link(top, files))


def has_ignore_rules(path: str) -> bool:
    return path == ".gitignore" or path.endswith("/.gitignore")


def mergeable(
    changes: Changes, record: CopyRecord, store: ContentStore, site: CopySite, earlier: CopySite
) -> Changes:
    """The changes less what git ignores. `earlier` has the rules of the copy's base."""
    ignored = _ignored(changes, site)
    removals = {path: change for path, change in changes.items() if not change.new}
    if earlier is not site:
        # An ignored file is not deleted because its rule has gone, as with a folder that has both.
        ignored |= _ignored(removals, earlier)
    # Nor is one dropped by a rule that others have merged since it was first offered.
    ignored -= ignored_files(earlier.folder, ignored & record.offered, earlier.repositories)
    kept = {path: change for path, change in removals.items() if path not in ignored}
    forced = _tracked_in_spite_of_a_rule(kept, earlier)
    if forced or earlier is not site:
        built = _wanted_from_build_folders(forced, record, store, site, earlier)
        changes = changes | built
        ignored |= _ignored(built, site) - record.offered
        ignored -= _new_places_of(forced, {path: changes[path] for path in ignored}, store)
    return _without(changes, ignored)


def _tracked_in_spite_of_a_rule(removals: Changes, earlier: CopySite) -> Changes:
    files = (path for path, change in removals.items() if change.concerns_a_file)
    matching = earlier.repositories.matching_a_rule(_behind_no_link(earlier.folder, files))
    return {path: removals[path] for path in matching}


def _wanted_from_build_folders(
    forced: Changes, record: CopyRecord, store: ContentStore, site: CopySite, earlier: CopySite
) -> Changes:
    """The files there whose rule has gone, or that may be one of the `forced` after a move."""
    assert record.filling
    found = folder.files_that_count_as_rebuilt(site, record.filling)
    names = {Path(path).name for path in forced}
    were_ignored = ignored_files(earlier.folder, found, earlier.repositories)
    still_ignored = ignored_files(site.folder, were_ignored, site.repositories)
    wanted = (were_ignored - still_ignored) | {p for p in still_ignored if Path(p).name in names}
    return compare({}, folder.entries_of({p: found[p] for p in wanted}, store, record.filling))


def _new_places_of(forced: Changes, ignored: Changes, store: ContentStore) -> set[str]:
    """Where those removed files have moved to, among the ignored. Each has one place at most."""
    new = {path: change.new for path, change in ignored.items() if change.new and not change.old}
    places: set[str] = set()
    edited: Changes = {}
    for path, change in forced.items():
        same = [p for p in new.keys() - places if new[p] == change.old and _shared_end(p, path)]
        if same:
            places.add(max(sorted(same), key=partial(_shared_end, path)))
        else:
            edited[path] = change
    # What is ignored may be private, and much like a sample that is tracked.
    moved_along = {change.old for change in ignored.values()}
    names = {Path(path).name for path in edited}
    others = {p: ignored[p] for p in new if Path(p).name in names and new[p] not in moved_along}
    return places | set(store.renames(edited | others).values() if others else ())


def _shared_end(one: str, other: str) -> int:
    """How many of their last names two paths share."""
    pairs = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _ignored(changes: Changes, site: CopySite) -> set[str]:
    names = {
        f"{path}/" if all(entry.is_folder for entry in changes[path] if entry) else path: path
        for path in _behind_no_link(site.folder, changes.keys() - {"."})
    }
    return {names[name] for name in site.repositories.untracked_and_ignored(names)}


def _behind_no_link(top: str, paths: Iterable[str]) -> list[str]:
    """Git refuses a path that leads through a link."""

    @cache
    def is_plain(inner: str) -> bool:
        above = inner.rpartition("/")[0]
        return not inner or (is_plain(above) and not os.path.islink(f"{top}/{inner}"))  # noqa: PTH114 (it never raises)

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
