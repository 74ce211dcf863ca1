"""Applying changes to a workspace that may have been edited since: all of them, or none."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from agentd.actors.grants import within
from agentd.changes.content_store import ContentStore, blob_id
from agentd.changes.entries import Change, Changes, Entry
from agentd.changes.net import Net, replay
from agentd.changes.snapshot import LARGEST_FILE
from agentd.folders import READING, open_below
from agentd.protection.survey import lineage
from agentd.text import digest


@dataclass(frozen=True)
class Plan:
    steps: Changes  # from what each path holds now to what it will hold
    moves: dict[str, str]
    conflicts: list[str]
    lost: list[str]  # files that cannot be brought back, since there is no copy


class Applier:
    """Files that are too large to copy are moved to `aside` in place of being deleted."""

    def __init__(self, workspace: str, store: ContentStore, aside: Path) -> None:
        self._top, self._store, self._aside = Path(workspace), store, aside

    def plan(self, net: Net) -> Plan:
        current = self._current(net.changes)
        steps, conflicts, lost = {}, [], []
        for path, change in net.changes.items():
            target = replay(change, current.get(path), self._store)
            if target == "conflict":
                conflicts.append(path)
            elif target == current.get(path):
                continue
            elif target and target.is_unsaved and not self._has(path, target, current):
                lost.append(path)
            else:
                steps[path] = Change(current.get(path), target)
        moves = {origin: to for origin, to in net.moves.items() if self._status(origin)}
        conflicts += self._obstacles(steps, moves)
        return Plan(steps, moves, sorted(set(conflicts)), lost)

    def _has(self, path: str, target: Entry, current: dict[str, Entry]) -> bool:
        only_the_mode_differs = path in current and current[path].content == target.content
        return only_the_mode_differs or self._put_aside(path, target).exists()

    def _status(self, path: str) -> os.stat_result | None:
        """None also for a path that could be reached only through a link."""
        parent = (self._top / path).parent
        with suppress(FileNotFoundError, NotADirectoryError):
            if path == "." or os.path.realpath(parent) == str(parent):
                return (self._top / path).lstat()
        return None

    def _current(self, changes: Changes) -> dict[str, Entry]:
        """What the paths hold now. It is saved, so that applying destroys nothing."""
        entries, files = {}, {}
        for path, change in changes.items():
            if (status := self._status(path)) is None:
                continue
            can_be_saved = stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_FILE
            is_known = any(e and e.content == Entry.unsaved(status).content for e in change)
            if stat.S_ISDIR(status.st_mode):
                entries[path] = Entry(status.st_mode)
            elif can_be_saved and (blob := self._known_content(path, change)):
                entries[path] = Entry(status.st_mode, blob)
            elif stat.S_ISLNK(status.st_mode) or (can_be_saved and not is_known):
                files[path] = status.st_mode
            else:
                entries[path] = Entry.unsaved(status)
        return entries | self._store.save_with_modes(files)

    def _known_content(self, path: str, change: Change) -> str | None:
        """The file's blob if it is that of either side, as it mostly is. No git is then needed."""
        with suppress(OSError), self._folder_of(path) as (folder, name):
            with open(os.open(name, READING, dir_fd=folder), "rb") as file:
                blob = blob_id(file.read(LARGEST_FILE + 1) or b"")
            if any(entry and entry.content == blob for entry in change):
                return blob
        return None

    def _obstacles(self, steps: Changes, moves: dict[str, str]) -> Iterator[str]:
        """What is in the way, although the changes do not mention it."""
        for path in [*(p for p, step in steps.items() if step.new), *moves.values()]:
            for above in list(lineage(path))[1:]:
                status = self._status(above)
                if above not in steps and status and not stat.S_ISDIR(status.st_mode):
                    yield above
        for to in moves.values():
            if to not in steps and to not in moves and self._status(to):
                yield to
        for path, (old, new) in steps.items():
            if old and old.is_folder and new and not new.is_folder:
                inside = (str(p.relative_to(self._top)) for p in (self._top / path).rglob("*"))
                others = (p for p in inside if p not in steps)
                yield from (p for p in others if not any(within(p, moved) for moved in moves))

    def apply(self, plan: Plan) -> None:
        """If this is cut short, planning and applying again finishes it."""
        touched = [*plan.steps, *plan.moves, *plan.moves.values()]
        with self._writable(touched), self._moving(plan.moves):
            for path in sorted(plan.steps, reverse=True):  # a folder comes after its files
                self._clear(path, plan.steps[path])
            self._create({p: step.new for p, step in sorted(plan.steps.items()) if step.new})
        for path, (_, new) in sorted(plan.steps.items(), reverse=True):
            if new and not new.has_blob:
                with self._folder_of(path) as (folder, name):
                    _set_mode(folder, name, new.mode)

    @contextmanager
    def _folder_of(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """A command may be running beside a merge, and swap a folder for a link after `plan`."""
        parent, _, name = path.rpartition("/")
        with open_below(str(self._top), parent, create=create) as folder:
            yield folder, name

    def _clear(self, path: str, step: Change) -> None:
        """Removes what is there, unless the new entry can simply take its place."""
        old, new = step
        if not old or (new and new.content == old.content and new.is_link == old.is_link):
            return
        if old.is_folder:
            # It stays if it holds something that was never saved.
            with suppress(OSError), self._folder_of(path) as (folder, name):
                os.rmdir(name, dir_fd=folder)
        elif old.is_unsaved:
            self._aside.mkdir(exist_ok=True)
            shutil.move(self._top / path, self._put_aside(path, old))
        elif not new or new.is_folder:
            with self._folder_of(path) as (folder, name):
                os.unlink(name, dir_fd=folder)

    def _create(self, entries: dict[str, Entry]) -> None:
        contents = self._store.read([e.content for e in entries.values() if e.has_blob])
        for path, entry in entries.items():
            with self._folder_of(path, create=True) as (folder, name):
                if entry.is_folder:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                elif entry.has_blob:
                    _replace(folder, name, next(contents), entry)
                elif not (self._top / path).exists():
                    shutil.move(self._put_aside(path, entry), self._top / path)

    def provide(self, path: str, entry: Entry, source: Path) -> None:
        """Supplies a file that is too large for the store, for a change that brings it."""
        self._aside.mkdir(exist_ok=True)
        shutil.copy2(source, self._put_aside(path, entry), follow_symlinks=False)

    def remove_drafts(self, paths: Iterable[str]) -> None:
        """Those that a process left beside these paths when it was killed in `apply`."""
        for folder in {(self._top / path).parent for path in paths}:
            for draft in folder.glob(".agentd-" + "[0-9a-f]" * 12):
                with suppress(OSError):
                    draft.unlink()

    def _put_aside(self, path: str, entry: Entry) -> Path:
        return self._aside / digest(os.fsencode(path + entry.content))

    @contextmanager
    def _moving(self, moves: dict[str, str]) -> Iterator[None]:
        """Keeps the protected files at the workspace's top while their folders are replaced."""
        parked = {}
        try:
            for origin, to in moves.items():
                place = self._top / f".agentd-{secrets.token_hex(6)}"
                place.mkdir()
                # It keeps its name, and so stays protected if this process is killed.
                parked[to] = (self._top / origin).rename(place / Path(origin).name)
            yield
        finally:
            for to, file in parked.items():
                (self._top / to).parent.mkdir(parents=True, exist_ok=True)
                file.rename(self._top / to)
                file.parent.rmdir()

    @contextmanager
    def _writable(self, paths: Iterable[str]) -> Iterator[None]:
        """Opens the write-protected folders above these paths for a moment."""
        opened = {}
        for folder in sorted({above for path in paths for above in lineage(path)}):
            status = self._status(folder)
            if status and stat.S_ISDIR(status.st_mode) and not status.st_mode & stat.S_IWUSR:
                opened[folder] = stat.S_IMODE(status.st_mode)
                (self._top / folder).chmod(opened[folder] | stat.S_IRWXU)
        try:
            yield
        finally:
            for folder, mode in reversed(opened.items()):
                if (status := self._status(folder)) and stat.S_ISDIR(status.st_mode):
                    (self._top / folder).chmod(mode)


def _replace(folder: int, name: str, data: bytes, entry: Entry) -> None:
    draft = f".agentd-{secrets.token_hex(6)}"
    try:
        if entry.is_link:
            os.symlink(os.fsdecode(data), draft, dir_fd=folder)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(draft, flags, 0o600, dir_fd=folder), "wb") as file:
                file.write(data)
                file.flush()
                os.fchmod(file.fileno(), stat.S_IMODE(entry.mode))
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def _set_mode(folder: int, name: str, mode: int) -> None:
    descriptor = os.open(name, READING, dir_fd=folder)
    try:
        os.fchmod(descriptor, stat.S_IMODE(mode))
    finally:
        os.close(descriptor)
