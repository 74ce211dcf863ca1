"""A run's journal: what it changed in each period between a start or resume and the next stop."""

import os
import time
from pathlib import Path

from msgspec import Struct

from agentd.actors.grants import Grants, within
from agentd.changes.entries import Changes
from agentd.changes.snapshot import Snapshot
from agentd.protection.rules import Reason


class Pin(Struct, frozen=True):
    """A protected file or folder. A command can move the folders around it, but not rename it."""

    reason: str  # the name of a Reason
    inode: int

    @property
    def protection(self) -> Reason:
        return Reason[self.reason]


class Period(Struct, frozen=True):
    began_ns: int
    ended_ns: int
    before: str  # the tree that it began with
    changes: Changes
    moves: dict[str, str]  # protected paths that went along with their folder: from, to
    unclear: list[str]  # files that changed after a crash, so that the run's part is unknown


class Origin(Struct):
    """Where a run works."""

    workspace: str
    home: str  # the folder of all saved work, as the machine that wrote this saw it
    grants: Grants
    store: str  # the name of the workspace's content store

    def workspace_seen_from(self, home: Path) -> str:
        """A container and its host see the same two folders under other names."""
        if str(home) == self.home:
            return self.workspace
        return os.path.normpath(home / os.path.relpath(self.workspace, self.home))


class Journal(Origin):
    periods: list[Period] = []
    open_period: int | None = None  # the number of the period that `latest` began
    latest: Snapshot | None = None
    pins: dict[str, Pin] = {}
    visible_secrets: list[str] = []  # tracked files that were saved, although named like secrets

    def overlaps(self, other: "Journal") -> bool:
        """Whether both runs could change the same files at the same time."""
        outer, inner = sorted([self.workspace, other.workspace], key=len)
        spans = ((a, b) for a in self._spans() for b in other._spans())
        return within(inner, outer) and any(a[0] < b[1] and b[0] < a[1] for a, b in spans)

    def _spans(self) -> list[tuple[int, int]]:
        spans = [(period.began_ns, period.ended_ns) for period in self.periods]
        if self.latest and self.open_period is not None:
            spans.append((self.latest.taken_ns, time.time_ns()))
        return spans
