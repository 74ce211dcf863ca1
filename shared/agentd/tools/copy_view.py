"""How a private copy appears at the workspace's own path, with what it shares laid over it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from agentd.actors.grants import Access, Grants, covering, relative, within
from agentd.changes.copies.overlay import Overlay
from agentd.protection.rules import Protections, Reason, Verdict
from agentd.protection.survey import lineage

_MOST_LINKS = 40


@dataclass(frozen=True)
class CopyView:
    workspace: str  # where actors see it
    owners: dict[str, str]  # by path in the workspace: the folder that has it and all below it
    overlay: Overlay | None  # if the copy's own folder holds only its changes
    git_files: Callable[[], dict[Path, bytes]]  # what commands see as HEAD and index

    def owner_of(self, path: str) -> str:
        """The copy's own folder, unless the path is shared."""
        return next(self.owners[place] for place in lineage(path) if place in self.owners)

    def overlay_with(self, path: str) -> Overlay | None:
        return self.overlay if self.overlay and self.owner_of(path) == self.overlay.upper else None

    def holder_of(self, path: str) -> str:
        """The folder in which the path can be read."""
        overlay = self.overlay_with(path)
        return overlay.holder_of(path) if overlay else self.owner_of(path)

    def real_path(self, seen: str) -> str:
        """As `os.path.realpath`, with each link read from the folder that has it."""
        real, due, links = "/", seen.split("/")[::-1], 0
        while due:
            step = os.path.normpath(f"{real.rstrip('/')}/{due.pop()}")
            on_disk = Path(step)
            if within(step, self.workspace):
                path = relative(step, self.workspace)
                on_disk = Path(self.holder_of(path), path)
            if links < _MOST_LINKS and os.path.islink(on_disk):  # noqa: PTH114 (it never raises)
                target, links = on_disk.readlink(), links + 1
                due += target.parts[::-1]
                step = "/" if target.is_absolute() else real
            real = step
        return real


@dataclass
class CopyProtections(Protections):
    """The caches in a shared dependency folder are the copy's own, and so are not read-only."""

    caches: frozenset[str] = field(default_factory=frozenset)

    def judge(self, path: str, grants: Grants) -> Verdict:
        verdict = super().judge(path, grants)
        if verdict.reason is Reason.SHARED and not self.caches.isdisjoint(lineage(path)):
            own = covering(grants, path)
            return Verdict(own.access if own else Access.NONE)
        return verdict
