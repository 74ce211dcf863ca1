"""Saving all that a run can write, and deciding what is too large for that."""

import os
import stat
import time
from collections.abc import Iterator, Mapping, Set

from msgspec import Struct

from agentd.actors.grants import Access, within
from agentd.changes.content_store import ContentStore
from agentd.changes.entries import Changes, Entry
from agentd.protection.rules import Protections
from agentd.protection.survey import join, outermost

LARGEST_FILE = 50 * 1024**2
LARGEST_TOTAL = 1024**3
MOST_READ_ONLY = 200  # each is a mount, and mounts slow every command
_GIT_KEEPS = {0o100644, 0o100755, stat.S_IFLNK | 0o777}

Found = dict[str, os.stat_result]


class Snapshot(Struct, frozen=True):
    tree: str
    taken_ns: int
    modes: dict[str, int]  # of all folders, and of the files whose mode git would lose
    unsaved: dict[str, Entry]  # writable, and too large to save

    @classmethod
    def of(cls, entries: Mapping[str, Entry], store: ContentStore) -> "Snapshot":
        return cls(store.tree_of(entries), time.time_ns(), _modes(entries), _unsaved(entries))

    def entries(self, store: ContentStore) -> dict[str, Entry]:
        entries = store.entries(self.tree)
        for path, mode in self.modes.items():
            if stat.S_ISDIR(mode):
                entries[path] = Entry(mode)
            elif path in entries:
                entries[path] = Entry(mode, entries[path].content)
        return entries | self.unsaved

    def after(self, changes: Changes, store: ContentStore) -> "Snapshot":
        """As `Snapshot.of` the changed entries, and quicker."""
        new = {path: change.new for path, change in changes.items()}
        tree = store.tree_of(new, on=self.tree) if new else self.tree
        modes = {path: mode for path, mode in self.modes.items() if path not in new}
        unsaved = {path: entry for path, entry in self.unsaved.items() if path not in new}
        there = {path: entry for path, entry in new.items() if entry}
        return Snapshot(tree, time.time_ns(), modes | _modes(there), unsaved | _unsaved(there))

    def has_the_files_of(self, other: "Snapshot") -> bool:
        return (self.tree, self.modes, self.unsaved) == (other.tree, other.modes, other.unsaved)


def _modes(entries: Mapping[str, Entry]) -> dict[str, int]:
    return {path: entry.mode for path, entry in entries.items() if _git_would_lose(entry.mode)}


def _unsaved(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    return {path: entry for path, entry in entries.items() if entry.is_unsaved}


def _git_would_lose(mode: int) -> bool:
    return mode not in _GIT_KEEPS and not stat.S_ISLNK(mode)


def find_writable(protections: Protections, rebuilt: Set[str]) -> Found:
    """Every file, link and folder that the run can change, outside the `rebuilt` folders."""
    survey, grants, found = protections.survey, protections.run_grants, {}
    boundaries = {*protections.reasons, *(grant.path for grant in grants)}
    due = ["."]
    while due:
        folder = due.pop()
        if (listing := survey.listings.get(folder)) is None:
            continue
        is_writable = protections.judge(folder, grants).access == Access.WRITE
        if not is_writable and not any(within(grant.path, folder) for grant in grants):
            continue
        absolute, prefix = survey.absolute(folder) + "/", join(folder, "")
        names = [name for name in (*listing.files, *listing.folders) if name.lower() != ".git"]
        for name in names:
            path = prefix + name
            wanted = is_writable
            if path in boundaries:
                wanted = protections.judge(path, grants).access == Access.WRITE
            if wanted and path not in rebuilt:
                try:
                    found[path] = os.lstat(absolute + name)
                except OSError:
                    continue
        below = (prefix + name for name in listing.folders if name.lower() != ".git")
        due += [path for path in below if path not in rebuilt]
    if protections.judge(".", grants).access == Access.WRITE:
        found["."] = os.lstat(survey.folder)
    return found


def too_large(found: Found, earlier: Snapshot | None) -> set[str]:
    """The files over the limit, and the largest beyond the total. What was saved stays saved."""
    large, candidates = set(), []
    for path, status in found.items():
        if not stat.S_ISREG(status.st_mode):
            continue
        if status.st_size > LARGEST_FILE:
            large.add(path)
        elif earlier is None or status.st_ctime_ns >= earlier.taken_ns:
            candidates.append((status.st_size, path))
        elif path in earlier.unsaved:
            large.add(path)
    excess = sum(size for size, _ in candidates) - LARGEST_TOTAL
    for size, path in sorted(candidates, reverse=True) if excess > 0 else ():
        large.add(path)
        if (excess := excess - size) <= 0:
            break
    return large


def unreadable(found: Found, folder: str) -> set[str]:
    def is_surely_readable(status: os.stat_result) -> bool:
        return status.st_uid == user and bool(status.st_mode & stat.S_IRUSR)

    user = os.geteuid()
    doubtful = (
        p for p, s in found.items() if stat.S_ISREG(s.st_mode) and not is_surely_readable(s)
    )
    return {path for path in doubtful if not os.access(f"{folder}/{path}", os.R_OK)}


def few_enough(paths: set[str]) -> set[str]:
    """The paths or, if there are too many, the folders that hold them."""
    while len(paths) > MOST_READ_ONLY and paths != (parents := set(_parents(paths))):
        paths = outermost(parents)
    return paths if len(paths) <= MOST_READ_ONLY else {"."}


def _parents(paths: set[str]) -> Iterator[str]:
    return (path.rpartition("/")[0] or path for path in paths)


def take_snapshot(store: ContentStore, found: Found, unsaved: set[str]) -> Snapshot:
    taken_ns = time.time_ns()
    files, modes = [], {}
    for path, status in found.items():
        if _git_would_lose(status.st_mode):
            modes[path] = status.st_mode
        if not stat.S_ISDIR(status.st_mode) and path not in unsaved:
            files.append(path)
    left_out = {path: Entry.unsaved(found[path]) for path in unsaved if path in found}
    return Snapshot(store.save(files), taken_ns, modes, left_out)
