"""A private copy that holds only its changes, over a layer of files that many copies share.

A command sees the two joined by Linux's overlayfs. Between commands nothing is mounted, and this
module reads the same format: the upper folder covers the lower, a device numbered 0 (a whiteout)
marks a deletion, and a folder that is marked opaque hides all of its namesake.
"""

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from agentd.protection.survey import is_whiteout, join, lineage, marks_a_deletion, survey

T = TypeVar("T")
WORK_FOLDER = "work"


class NeedsFullCopy(Exception):
    """An overlay cannot serve this call. It is to be made again in a copy that has every file."""

    def __init__(self, *, start_over: bool = False) -> None:
        self.start_over = start_over  # what has been changed in the copy is thrown away first


@dataclass(frozen=True)
class Overlay:
    """Only one call at a time may change it. Paths are relative to the two folders."""

    upper: str
    lower: str
    scratch: Path  # on the same file system as `upper`

    @property
    def work_folder(self) -> Path:
        """The kernel's. It serves one mount, and is left with a part that nobody may enter."""
        return self.scratch / WORK_FOLDER

    def holder_of(self, path: str) -> str:
        """The folder in which to look for the path."""
        shows_lower = True
        for place in _from_the_top(path):
            if (status := _status(self.upper, place)) is None:
                return self.lower if shows_lower else self.upper
            if is_whiteout(status):
                return str(self.scratch / "nothing")
            if not stat.S_ISDIR(status.st_mode):
                break
            shows_lower = shows_lower and self._joins_its_namesake(place)
        return self.upper

    def _joins_its_namesake(self, folder: str) -> bool:
        status = _status(self.lower, folder)
        return bool(status and stat.S_ISDIR(status.st_mode)) and not _is_opaque(self.upper, folder)

    def entries_below(self, folder: str) -> list[os.DirEntry[str]]:
        """What the lower folder adds to a folder that both have."""
        if self.holder_of(folder) != self.upper:
            return []
        if not all(map(self._joins_its_namesake, _from_the_top(folder))):
            return []
        covered = {entry.name for entry in os.scandir(f"{self.upper}/{folder}")}
        return [e for e in os.scandir(f"{self.lower}/{folder}") if e.name not in covered]

    def copy_up(self, path: str) -> None:
        """Brings as much of the path as exists into the upper folder, where it may be changed."""
        for place in _from_the_top(path):
            holder = self.holder_of(place)
            if holder not in (self.upper, self.lower):
                raise NeedsFullCopy  # only the kernel can undo a deletion in one step
            if (status := _status(holder, place)) is None:
                return
            if holder == self.lower:
                with writable(Path(self.upper, place).parent):
                    self._copy(place, status.st_mode)
            if not stat.S_ISDIR(status.st_mode):
                return

    def copy_up_all(self, folder: str = ".") -> None:
        """Afterwards the upper folder lacks nothing. It may be repeated if it is cut short."""
        with writable(Path(self.upper, folder)):
            for entry in self.entries_below(folder):
                self._copy(join(folder, entry.name), entry.stat(follow_symlinks=False).st_mode)
        for entry in list(os.scandir(f"{self.upper}/{folder}")):
            path = join(folder, entry.name)
            if entry.is_dir(follow_symlinks=False) and self._joins_its_namesake(path):
                self.copy_up_all(path)

    def _copy(self, path: str, mode: int) -> None:
        """A folder comes empty, and a file whole or not at all."""
        target, draft = Path(self.upper, path), self.scratch / "draft"
        if stat.S_ISDIR(mode):
            target.mkdir()
            target.chmod(stat.S_IMODE(mode))
        else:
            draft.unlink(missing_ok=True)
            shutil.copy2(f"{self.lower}/{path}", draft, follow_symlinks=False)
            draft.rename(target)


def showing_through(upper: str, lower: Mapping[str, T]) -> dict[str, T]:
    """Those of the lower folder's entries, given by path, that the upper folder does not cover."""
    showing, due, covered = dict(lower), ["."], []
    while due:
        folder = due.pop()
        showing.pop(folder, None)
        for entry in os.scandir(f"{upper}/{folder}"):
            path = join(folder, entry.name)
            if path not in lower and not entry.is_dir(follow_symlinks=False):
                continue
            if entry.is_dir(follow_symlinks=False) and not _is_opaque(upper, path):
                due.append(path)
            else:
                showing.pop(path, None)
                covered.append(f"{path}/")
    prefixes = tuple(covered)
    return {path: entry for path, entry in showing.items() if not path.startswith(prefixes)}


def remove_whiteouts(upper: str) -> None:
    for folder in (Path(upper, path) for path in survey(upper).listings):
        for entry in list(filter(marks_a_deletion, os.scandir(folder))):
            with writable(folder):
                (folder / entry.name).unlink()


@contextmanager
def writable(folder: Path) -> Iterator[None]:
    """Opens a write-protected folder for a moment."""
    mode = folder.stat().st_mode
    if is_protected := not mode & stat.S_IWUSR:
        folder.chmod(mode | stat.S_IWUSR)
    try:
        yield
    finally:
        if is_protected:
            folder.chmod(mode)


def _from_the_top(path: str) -> list[str]:
    return list(lineage(path))[-2::-1]


def _status(top: str, path: str) -> os.stat_result | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.lstat(f"{top}/{path}")
    return None


def _is_opaque(upper: str, folder: str) -> bool:
    place, mark = f"{upper}/{folder}", "user.overlay.opaque"
    return mark in os.listxattr(place) and os.getxattr(place, mark) == b"y"
