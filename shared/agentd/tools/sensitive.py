"""Finding what the sandbox has to mount over in a workspace: `.env`, `.git` and sockets."""

import os
import time
from typing import NamedTuple

from agentd.actors.grants import is_secret

_SETTLED_NS = 2 * 10**9  # a folder that changed more recently can change again at the same time
_MOST_FOLDERS = 200_000


class _Listing(NamedTuple):
    stamp: tuple[int, int] | None
    folders: list[str]
    sensitive: list[str]


_listings: dict[str, _Listing] = {}


def _list(folder: str) -> _Listing:
    status = os.lstat(folder)
    stamp = (status.st_ino, status.st_ctime_ns)
    if (known := _listings.get(folder)) and known.stamp == stamp:
        return known
    listing = _Listing(stamp if time.time_ns() - stamp[1] > _SETTLED_NS else None, [], [])
    with os.scandir(folder) as entries:
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name.lower() == ".git" or (not is_folder and is_secret(entry.name)):
                if not entry.is_symlink():
                    listing.sensitive.append(entry.path)
            elif is_folder:
                listing.folders.append(entry.path)
            elif not entry.is_file(follow_symlinks=False) and not entry.is_symlink():
                listing.sensitive.append(entry.path)
    _listings[folder] = listing
    return listing


def find_sensitive(top: str) -> list[str]:
    """Absolute paths. Only folders that have changed since the last look are read again."""
    if len(_listings) > _MOST_FOLDERS:
        _listings.clear()
    found, folders = [], [top]
    while folders:
        folder = folders.pop()
        try:
            listing = _list(folder)
        except PermissionError:
            found.append(folder)  # what cannot be looked into is treated as a whole
        except OSError:
            continue
        else:
            found += listing.sensitive
            folders += listing.folders
    return found
