"""The folder of a private copy: filling it, and finding out what it holds now."""

import os
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from agentd.changes import snapshot
from agentd.changes.apply import Applier, Plan
from agentd.changes.content_store import ContentStore
from agentd.changes.copies.layout import copyable
from agentd.changes.copies.overlay import remove_whiteouts, showing_through, writable
from agentd.changes.copies.record import Filling, Layout
from agentd.changes.copies.site import CopySite
from agentd.changes.entries import Changes, Entry, compare
from agentd.changes.journal import Pin
from agentd.changes.periods import find_readable, locate_pins
from agentd.changes.snapshot import Found, Snapshot
from agentd.folders import remove
from agentd.protection.rebuilt import rebuilt_folders
from agentd.protection.rules import Protections, Reason
from agentd.protection.survey import inode_of, lineage, survey, survey_opening_closed

# With more at once, the last is ready no sooner and the first much later.
_filling_slots = threading.Semaphore(os.cpu_count() or 1)


def fill(folder: str, store: ContentStore, files: Snapshot) -> None:
    """Writes the files into a folder that does not exist yet."""
    top = Path(folder)
    top.mkdir(parents=True)
    for path, mode in sorted(files.modes.items()):
        if stat.S_ISDIR(mode):
            (top / path).mkdir(parents=True, exist_ok=True)
    with _filling_slots:
        store.check_out(files.tree, folder)
    for path, mode in sorted(files.modes.items(), reverse=True):
        if path not in files.unsaved:
            (top / path).chmod(stat.S_IMODE(mode))


def completed(site: CopySite, filling: Filling, files: Snapshot, clock: Path) -> Filling:
    """The filling of an overlay whose upper folder has just been given all these files."""
    folders = _inodes_of_folders(site)
    return replace(filling, files=files, ended_ns=_now(clock), folders=folders, layer=None)


def refill(site: CopySite, store: ContentStore, filling: Filling, files: Snapshot) -> Changes:
    """Makes the folder hold other files, and leaves its caches. It may be repeated if cut short."""
    remove_whiteouts(site.folder)
    steps = compare(current_entries(site, store, filling), files.entries(store))
    for origin, path in locate_pins(survey(site.folder), filling.pins).items():
        is_hidden = filling.pins[origin].protection is not Reason.SHARED
        if origin in filling.stand_ins and (is_hidden or path in steps):
            remove(Path(site.folder, path))
    for path in (path for path, step in steps.items() if not step.old):
        # What lies in a cache is not among the entries, and may be a link that leads outside.
        if is_reachable(place := Path(site.folder, path)):
            remove(place)
    Applier(site.folder, store, Path(site.folder).with_name("aside")).apply(Plan(steps, {}, [], []))
    return steps


def finish_filling(
    site: CopySite, layout: Layout, files: Snapshot, clock: Path, layer: Snapshot | None
) -> Filling:
    """Adds what stands in for the rest of the layout, and notes how the folder is now."""
    for path, is_folder in (layout.stand_ins | dict.fromkeys(layout.caches, True)).items():
        if not any(map(os.path.islink, (f"{site.folder}/{above}" for above in lineage(path)))):
            _make_empty(Path(site.folder, path), is_folder=is_folder)
    reasons = layout.protected | dict.fromkeys(layout.shared, Reason.SHARED.name)
    return Filling(
        files=files,
        ended_ns=_now(clock),
        folders={} if layer else _inodes_of_folders(site),  # an overlay's few files are all read
        pins={path: Pin(reasons[path], inode) for path, inode in _inodes(site, iter(reasons))},
        caches=layout.caches,
        stand_ins=list(layout.stand_ins),
        layer=layer,
    )


def _make_empty(place: Path, *, is_folder: bool) -> None:
    if os.path.lexists(place):
        return
    nearest = next(folder for folder in place.parents if folder.exists())
    if not nearest.is_dir():
        return
    with writable(nearest):
        (place if is_folder else place.parent).mkdir(parents=True, exist_ok=True)
        if not is_folder:
            place.touch()


def _now(clock: Path) -> int:
    clock.touch()
    return clock.stat().st_ctime_ns


def _inodes_of_folders(site: CopySite) -> dict[str, int]:
    return dict(_inodes(site, iter(survey(site.folder).listings)))


def _inodes(site: CopySite, paths: Iterator[str]) -> Iterator[tuple[str, int]]:
    return ((path, inode) for path in paths if (inode := inode_of(f"{site.folder}/{path}")))


def pinned_protections(site: CopySite, filling: Filling) -> Protections:
    """Only those that the copy began with, so that a `.env` which an actor made is a change."""
    protections = Protections(survey_opening_closed(site.folder, ()), site.grants)
    for origin, path in locate_pins(protections.survey, filling.pins).items():
        protections.add(path, filling.pins[origin].protection)
    return protections


def current_entries(site: CopySite, store: ContentStore, filling: Filling) -> dict[str, Entry]:
    protections = pinned_protections(site, filling)
    found = find_readable(copyable(protections), _rebuilt(protections, site, filling))
    entries, known = entries_of(found, store, filling), filling.files.entries(store)
    if filling.layer:
        entries = showing_through(site.folder, filling.layer.entries(store)) | entries
    # A survey stays out of what has come to look like a repository's data. That deletes nothing.
    folders = (path for path, status in found.items() if stat.S_ISDIR(status.st_mode))
    unseen = tuple(f"{path}/" for path in folders if path not in protections.survey.listings)
    return entries | {path: entry for path, entry in known.items() if path.startswith(unseen)}


def _rebuilt(protections: Protections, site: CopySite, filling: Filling) -> set[str]:
    found = rebuilt_folders(protections.survey, site.repositories, filling.files.modes.keys())
    return found | set(filling.caches)


def files_that_count_as_rebuilt(site: CopySite, filling: Filling) -> Found:
    """Those that `current_entries` leaves out."""
    protections = pinned_protections(site, filling)
    folders = tuple(f"{path}/" for path in _rebuilt(protections, site, filling))
    found = find_readable(copyable(protections), set())
    return {p: s for p, s in found.items() if p.startswith(folders) and not stat.S_ISDIR(s.st_mode)}


def entries_of(found: Found, store: ContentStore, filling: Filling) -> dict[str, Entry]:
    """Only the files that have been touched since the filling are read."""
    known, entries, touched = filling.files.entries(store), {}, {}
    for path, status in found.items():
        parent = path.rpartition("/")[0] or "."
        is_in_place = parent not in found or filling.folders.get(parent) == found[parent].st_ino
        if stat.S_ISDIR(status.st_mode):
            entries[path] = Entry(status.st_mode)
        elif is_in_place and status.st_ctime_ns < filling.ended_ns and path in known:
            entries[path] = known[path]
        else:
            touched[path] = status
    for path in snapshot.too_large(touched, None):
        entries[path] = Entry.unsaved(touched.pop(path))
    return entries | store.save_with_modes({path: s.st_mode for path, s in touched.items()})


def is_reachable(path: Path) -> bool:
    """Whether its folder exists, with no link on the way there."""
    return os.path.realpath(path.parent) == str(path.parent) and path.parent.is_dir()
