"""One walk of a workspace, which finds secrets, repositories and sockets by their names."""

import os
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agentd.actors.secrets import is_secret_file, is_secret_folder

_SETTLED_NS = 2 * 10**9  # a folder that changed more recently can change again in the same tick
_MOST_CACHED = 200_000


@dataclass(frozen=True, slots=True)
class Listing:
    """A folder's entries. Links count as files."""

    stamp: tuple[int, int] | None  # None if it may be out of date by the next look
    folders: list[str]
    files: frozenset[str]
    secrets: list[str]
    special: list[str]  # sockets, pipes and devices
    is_plain: bool  # nothing in it needs a closer look

    def __contains__(self, name: object) -> bool:
        return name in self.files or name in self.folders


@dataclass
class Survey:
    """All paths are relative to `folder`, which is `.`."""

    folder: str
    listings: dict[str, Listing] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)
    special: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)  # folders that cannot be looked into
    git_folders: list[str] = field(default_factory=list)  # repositories' data, bare ones too
    git_pointers: list[str] = field(default_factory=list)  # each `.git` that is a file or a link
    watcher_homes: list[str] = field(default_factory=list)

    def absolute(self, path: str) -> str:
        return self.folder if path == "." else f"{self.folder.rstrip('/')}/{path}"

    def find(self, name: str, inode: int) -> str | None:
        """Where the file or folder with that name and inode is now."""
        for folder, listing in self.listings.items():
            if name in listing and inode_of(self.absolute(join(folder, name))) == inode:
                return join(folder, name)
        return None


def join(folder: str, name: str) -> str:
    return name if folder == "." else f"{folder}/{name}"


def lineage(path: str) -> Iterator[str]:
    """The path, and each folder above it, up to `.`."""
    while path not in ("", "."):
        yield path
        path = path.rpartition("/")[0]
    yield "."


def outermost(paths: Collection[str]) -> set[str]:
    """Those that lie within none of the others."""
    return {p for p in paths if not any(above in paths for above in list(lineage(p))[1:])}


def inode_of(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None


def is_whiteout(status: os.stat_result) -> bool:
    """Whether it is the mark that an overlay leaves for what has been deleted."""
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


def marks_a_deletion(entry: os.DirEntry[str]) -> bool:
    is_ordinary = entry.is_file(follow_symlinks=False) or entry.is_dir(follow_symlinks=False)
    with suppress(FileNotFoundError):
        return not is_ordinary and is_whiteout(entry.stat(follow_symlinks=False))
    return False


def makes_a_git_folder(names: "Listing | set[str]") -> bool:
    """Whether git would take a folder with these entries for a repository's data."""
    return "HEAD" in names and ("commondir" in names or ("objects" in names and "refs" in names))


def survey(folder: str) -> Survey:
    """Only folders that have changed since the last survey are read again."""
    if len(_listings) > _MOST_CACHED:
        _listings.clear()
    found, due, prefix = Survey(folder), ["."], folder.rstrip("/") + "/"
    while due:
        path = due.pop()
        try:
            listing = _list(folder if path == "." else prefix + path)
        except PermissionError:
            found.closed.append(path)
            continue
        except OSError:
            continue
        found.listings[path] = listing
        below = listing.folders if listing.is_plain else _look_closer(found, path, listing)
        due += below if path == "." else [f"{path}/{name}" for name in below]
    return found


def survey_opening_closed(folder: str, closed_before: Collection[int]) -> Survey:
    """A survey that first opens the folders which a command has closed. The others stay closed."""
    tried: set[str] = set()
    while True:
        found = survey(folder)
        closed = {p for p in found.closed if inode_of(found.absolute(p)) not in closed_before}
        if closed <= tried:
            return found
        give_back_access(folder, closed - tried)
        tried |= closed


def give_back_access(folder: str, paths: Collection[str]) -> None:
    """Lets the owner read again what a command has closed."""
    for path in (Path(folder, path) for path in paths):
        with suppress(OSError):
            if not path.is_symlink():
                needed = stat.S_IRUSR | (stat.S_IXUSR if path.is_dir() else 0)
                path.chmod(stat.S_IMODE(path.stat().st_mode) | needed)


def _look_closer(found: Survey, path: str, listing: Listing) -> list[str]:
    """Notes what is in the folder, and gives the folders in it that are worth entering."""
    found.secrets += [join(path, name) for name in listing.secrets]
    found.special += [join(path, name) for name in listing.special]
    found.git_pointers += [join(path, name) for name in listing.files if name.lower() == ".git"]
    if _is_watcher_home(found.absolute(path), listing):
        found.watcher_homes.append(path)
        return [name for name in listing.folders if name not in ("events", "actors", "changes")]
    if _is_git_folder(path, listing):
        found.git_folders.append(path)
        return [name for name in listing.folders if name not in ("objects", "refs", "logs", "lfs")]
    return listing.folders


def _is_git_folder(path: str, listing: Listing) -> bool:
    return path.rpartition("/")[2].lower() == ".git" or makes_a_git_folder(listing)


def _is_watcher_home(folder: str, listing: Listing) -> bool:
    """Runs that were started from another folder have left their events there."""
    try:
        sizes = [os.lstat(f"{folder}/{name}/.gitignore").st_size for name in ("events", "actors")]
    except OSError:
        return False
    return sizes == [len("*\n")] * 2


_listings: dict[str, Listing] = {}


def _list(folder: str) -> Listing:
    status = os.lstat(folder)
    stamp = (status.st_ino, status.st_ctime_ns)
    if (known := _listings.get(folder)) and known.stamp == stamp:
        return known
    settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
    os.lstat(f"{folder}/.")  # a folder can be readable and yet closed
    folders, files, special = [], [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.name)
            elif entry.is_file(follow_symlinks=False) or entry.is_symlink():
                files.append(entry.name)
            elif not marks_a_deletion(entry):
                special.append(entry.name)
    secrets = [name for name in files if is_secret_file(name) or is_secret_folder(name)]
    secrets += filter(is_secret_folder, folders)
    has_git = "HEAD" in files or any(name.lower() == ".git" for name in files)
    needs_a_look = secrets or special or has_git or "actors" in folders
    is_plain = not needs_a_look and not folder.lower().endswith("/.git")
    listing = Listing(
        stamp if settled else None, folders, frozenset(files), secrets, special, is_plain
    )
    _listings[folder] = listing
    return listing
