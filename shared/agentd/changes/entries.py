"""What a path held at one moment, and how that differs between two moments."""

import os
import stat
from collections.abc import Mapping
from typing import NamedTuple, Self

_UNSAVED = "unsaved-"


class Entry(NamedTuple):
    mode: int  # the type and the permissions, as in st_mode
    content: str = ""  # the id of a blob in the store; empty for a folder

    @classmethod
    def unsaved(cls, status: os.stat_result) -> Self:
        """A file that is too large to copy is known by its size and time."""
        return cls(status.st_mode, f"{_UNSAVED}{status.st_size}-{status.st_mtime_ns}")

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_unsaved(self) -> bool:
        return self.content.startswith(_UNSAVED)

    @property
    def has_blob(self) -> bool:
        return bool(self.content) and not self.is_unsaved

    @property
    def git_mode(self) -> str:
        """Of the permissions, git keeps only whether the owner may execute."""
        if self.is_link:
            return "120000"
        return "100755" if self.mode & stat.S_IXUSR else "100644"


class Change(NamedTuple):
    """None means that the path does not exist."""

    old: Entry | None
    new: Entry | None

    def reversed(self) -> "Change":
        return Change(self.new, self.old)

    @property
    def concerns_a_file(self) -> bool:
        return any(entry and not entry.is_folder for entry in self)


Changes = dict[str, Change]


def compare(old: Mapping[str, Entry], new: Mapping[str, Entry]) -> Changes:
    differing = {path for path, _ in old.items() ^ new.items()}
    return {path: Change(old.get(path), new.get(path)) for path in sorted(differing)}
