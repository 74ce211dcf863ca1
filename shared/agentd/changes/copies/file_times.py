"""The times of a copy's files, by which make and its like decide what to rebuild."""

import os
import time
from collections.abc import Iterable, Set
from contextlib import suppress
from typing import NamedTuple

from agentd.changes.copies.ignored import ignored_files
from agentd.changes.copies.site import CopyRepositories

_LONG_AGO_NS = 10 * 365 * 24 * 3600 * 10**9


class Original(NamedTuple):
    """The folder that a copy was taken of."""

    folder: str
    taken_ns: int
    differing: Set[str]  # files of which the copy has another version

    def time_of(self, path: str) -> int | None:
        """None unless it has the copy's version of the file."""
        with suppress(OSError):
            status = os.lstat(f"{self.folder}/{path}")
            if status.st_ctime_ns < self.taken_ns and path not in self.differing:
                return status.st_mtime_ns
        return None


def copy_times(folder: str, files: Iterable[str], original: Original) -> list[str]:
    """Gives the files whose time is not known. They get the present one."""
    now, unknown = time.time_ns(), []
    for path in files:
        if (then := original.time_of(path)) is None:
            unknown.append(path)
        _set_time(f"{folder}/{path}", now if then is None else then)
    return unknown


def make_outputs_look_old(folder: str, files: Iterable[str], rules: CopyRepositories) -> None:
    """For files whose time says nothing. Those that git ignores may be outputs, and out of date."""
    long_ago = time.time_ns() - _LONG_AGO_NS
    for path in ignored_files(folder, files, rules):
        _set_time(f"{folder}/{path}", long_ago)


def _set_time(file: str, ns: int) -> None:
    os.utime(file, ns=(ns, ns), follow_symlinks=False)
