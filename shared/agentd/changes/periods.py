"""Opening and closing a period of a run's journal: one snapshot before it, and one after."""

import stat
import time
from pathlib import Path

from agentd.actors.grants import Access
from agentd.changes import snapshot
from agentd.changes.content_store import ContentStore
from agentd.changes.entries import Changes, Entry, compare
from agentd.changes.journal import Journal, Period, Pin
from agentd.changes.snapshot import Found, Snapshot, find_writable, take_snapshot
from agentd.protection.discovery import SAVED_WORK_FOLDER, WATCHER_FOLDERS, Site, discover
from agentd.protection.rebuilt import rebuilt_folders
from agentd.protection.rules import Protections, Reason
from agentd.protection.survey import (
    Survey,
    give_back_access,
    inode_of,
    join,
    outermost,
    survey_opening_closed,
)

_SURVEYS = 10  # after which a secret that cannot be found counts as deleted or replaced


def current_protections(site: Site, journal: Journal | None) -> Protections:
    """Those that the workspace calls for now, and those that the run has had all along."""
    if not journal:
        return discover(site, set())
    return protections_with(site, journal.pins, journal.visible_secrets)


def protections_with(site: Site, pins: dict[str, Pin], visible_secrets: list[str]) -> Protections:
    secrets = {pin.inode for pin in pins.values() if pin.protection.is_a_secret}
    for _ in range(_SURVEYS):  # a survey misses a secret whose folder a command moves just then
        protections = discover(site, set(visible_secrets))
        places = locate_pins(protections.survey, pins)
        inodes = {path: inode_of(protections.survey.absolute(path)) for path in places.values()}
        protections.inodes = {p: inode for p, inode in inodes.items() if inode in secrets}
        if secrets <= set(inodes.values()):
            break
    for origin, path in places.items():
        reason = pins[origin].protection
        if reason is Reason.EDITED_SECRET and path not in protections.substitutes:
            reason = Reason.SECRET  # where it is now, there is no committed version to show
        protections.add(path, reason)
    return protections


def locate_pins(found: Survey, pins: dict[str, Pin]) -> dict[str, str]:
    """Where each pinned path is now. The user's editor may have given it another inode."""
    places = {}
    for path, pin in pins.items():
        inode = inode_of(found.absolute(path))
        moved_to = inode != pin.inode and found.find(path.rpartition("/")[2], pin.inode)
        if moved_to or inode is not None:
            places[path] = moved_to or path
    return places


def survey_before_saving(
    site: Site, journal: Journal | None
) -> tuple[Protections, Found, set[str]]:
    """The protections with what cannot be saved made read-only, and what is left to save.

    Third comes what is too large and stays writable, since the run made it or a grant names it.
    """
    earlier = journal.latest if journal else None
    protections = current_protections(site, journal)
    rebuilt = _rebuilt(site, protections.survey, earlier)
    found = find_writable(protections, rebuilt)
    large, closed = snapshot.too_large(found, earlier), snapshot.unreadable(found, site.folder)
    own = earlier.unsaved if earlier else {}
    of_the_user = {path for path in large if own.get(path) != Entry.unsaved(found[path])}
    for paths, reason in ((of_the_user, Reason.TOO_LARGE), (closed, Reason.UNREADABLE)):
        for path in snapshot.few_enough(paths):
            protections.add(path, reason)
    if of_the_user or closed:
        found = find_writable(protections, rebuilt)
    return protections, found, (large | closed) & found.keys()


def open_period(site: Site, journal: Journal, store: ContentStore, number: int) -> None:
    _forget_secrets_that_the_user_edited(site, journal)
    protections, found, unsaved = survey_before_saving(site, journal)
    journal.latest, journal.open_period = take_snapshot(store, found, unsaved), number
    journal.visible_secrets = [path for path in protections.tracked_secrets if path in found]
    journal.pins = {
        path: Pin(reason.name, inode)
        for path, reason in protections.reasons.items()
        if protections.judge(path, site.grants).access < Access.WRITE
        and (inode := inode_of(protections.survey.absolute(path)))
    }


def _forget_secrets_that_the_user_edited(site: Site, journal: Journal) -> None:
    def is_untouched(path: str) -> bool:
        file = Path(site.folder, path)
        return file.exists() and file.stat().st_ctime_ns <= journal.periods[-1].ended_ns

    journal.visible_secrets = list(filter(is_untouched, journal.visible_secrets))


def close_period(
    site: Site, journal: Journal, store: ContentStore, idle_since_ns: int | None = None
) -> None:
    """After a crash, whatever has changed later than `idle_since_ns` is not the run's doing."""
    before = journal.latest
    assert before
    protections, found = _survey_after(site, journal, before)
    after = take_snapshot(store, found, snapshot.too_large(found, before))
    changes: Changes = {}
    if not after.has_the_files_of(before):
        changes = compare(before.entries(store), after.entries(store))
    unclear = _changed_since(idle_since_ns, changes, found) if idle_since_ns else set()
    places = locate_pins(protections.survey, journal.pins)
    moved = {origin for origin, path in places.items() if path != origin}
    journal.periods = [
        *journal.periods,
        Period(
            began_ns=before.taken_ns,
            ended_ns=idle_since_ns or time.time_ns(),
            before=before.tree,
            changes={path: change for path, change in changes.items() if path not in unclear},
            moves={origin: places[origin] for origin in outermost(moved)},
            unclear=sorted(path for path in unclear if changes[path].old),
        ),
    ]
    journal.pins = {path: journal.pins[origin] for origin, path in places.items()}
    journal.latest, journal.open_period = after, None


def _survey_after(site: Site, journal: Journal, before: Snapshot) -> tuple[Protections, Found]:
    """Only what was protected all along is left out, so a `.env` that the run made is a change."""
    found_now = survey_opening_closed(site.folder, {pin.inode for pin in journal.pins.values()})
    protections = Protections(found_now, site.grants)
    for path, reason in site.fixed:
        if reason is not Reason.PROGRAMS:  # the pins have those of the process that began it
            protections.add(path, reason)
    for home in found_now.watcher_homes:
        for name in (*WATCHER_FOLDERS, SAVED_WORK_FOLDER):
            protections.add(join(home, name), Reason.INTERNAL)
    for origin, path in locate_pins(found_now, journal.pins).items():
        protections.add(path, journal.pins[origin].protection)
    return protections, find_readable(protections, _rebuilt(site, found_now, before))


def find_readable(protections: Protections, rebuilt: set[str]) -> Found:
    """What is writable, once the files that a command has closed are opened again."""
    found, folder = find_writable(protections, rebuilt), protections.survey.folder
    if closed := snapshot.unreadable(found, folder):
        give_back_access(folder, closed)
        found |= {path: Path(folder, path).lstat() for path in closed}
        for path in snapshot.unreadable(found, folder):
            del found[path]
    return found


def _rebuilt(site: Site, found: Survey, earlier: Snapshot | None) -> set[str]:
    return rebuilt_folders(found, site.repositories, earlier.modes.keys() if earlier else set())


def _changed_since(moment_ns: int, changes: Changes, found: Found) -> set[str]:
    files = (path for path in changes if path in found and not stat.S_ISDIR(found[path].st_mode))
    return {path for path in files if found[path].st_ctime_ns > moment_ns}
