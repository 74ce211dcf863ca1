"""What one actor may touch. It serves the file tools and the sandbox's mounts alike."""

import json
import os
import re
from contextlib import AbstractContextManager
from functools import cached_property
from operator import attrgetter
from pathlib import Path

from agentd.actors.grants import Access, Grant, Grants, covering, relative, within
from agentd.changes.copies.overlay import Overlay
from agentd.errors import ToolError
from agentd.folders import open_below
from agentd.links import locate
from agentd.protection.rules import Protections, Reason, Verdict
from agentd.protection.survey import join, lineage, makes_a_git_folder, marks_a_deletion
from agentd.tools.copy_view import CopyView


class Workspace:
    """Access goes by a file's real path. No grant reaches through a link, and none escapes one.

    Paths are relative to `folder`, the actor's own workspace, which lies in that of its run.
    A private copy is seen at that path and lies elsewhere, so files are reached only through
    `on_disk` and the methods that open a folder.
    """

    def __init__(
        self, folder: str, grants: Grants, protections: Protections, view: CopyView | None = None
    ) -> None:
        self.folder, self.protections, self.view = folder, protections, view
        self.top = view.workspace if view else protections.survey.folder  # the run's workspace
        self._below = relative(folder, self.top.rstrip("/"))
        self.grants = self._with_linked_restrictions(grants) if protections.run_grants else ()
        self._grants_in_run = tuple(Grant(self._in_run(g.path), g.mode) for g in self.grants)

    def _in_run(self, path: str) -> str:
        return self._below if path == "." else join(self._below, path)

    def _locate(self, path: str) -> str | None:
        if not self.view:
            return locate(self.folder, path)
        real = self.view.real_path(path if path.startswith("/") else f"{self.folder}/{path}")
        return relative(real, self.folder) if within(real, self.folder) else None

    def _with_linked_restrictions(self, grants: Grants) -> Grants:
        """A read-only grant of a link also makes the link's target read-only."""
        links = (g.path for g in grants if g.access == Access.READ and g.path != ".")
        targets = (real for path in links if (real := self._locate(path)) and real != path)
        return grants + tuple(Grant(to, "read-only") for to in targets if covering(grants, to))

    def _holder_of(self, path: str) -> str:
        return self.view.holder_of(self._in_run(path or ".")) if self.view else self.top

    def _owner_of(self, path: str) -> str:
        return self.view.owner_of(self._in_run(path or ".")) if self.view else self.top

    def overlay_with(self, path: str) -> Overlay | None:
        return self.view.overlay_with(self._in_run(path or ".")) if self.view else None

    def when_mounted(self, path: str) -> str | None:
        """Where a path that lies in an overlay is, once that has been mounted."""
        overlay = self.overlay_with(path)
        return str(Path(overlay.upper, self._in_run(path))) if overlay else None

    def on_disk(self, path: str) -> Path:
        return Path(self._holder_of(path), self._in_run(path or "."))

    @cached_property
    def paths_apart(self) -> set[str]:
        """Those that are not where their folder is, since a private copy shares one of the two."""
        inside = (p for p in (self.view.owners if self.view else ()) if within(p, self._below))
        paths = {relative(path, self._below) for path in inside} - {"."}
        return {p for p in paths if self._owner_of(p) != self._owner_of(p.rpartition("/")[0])}

    def judge(self, path: str) -> Verdict:
        return self.protections.judge(self._in_run(path), self._grants_in_run)

    def access(self, path: str) -> Access:
        return self.judge(path).access

    def substitute(self, path: str) -> bytes | None:
        """What the actor sees in place of the file's content, if anything."""
        return self.protections.substitute(self._in_run(path), self._grants_in_run)

    def is_as_surveyed(self, path: str, descriptor: int) -> bool:
        """False if another file has taken a secret's place, as when its folder is moved away."""
        inode = os.fstat(descriptor).st_ino
        return self.protections.inodes.get(self._in_run(path), inode) == inode

    def protected(self) -> dict[str, Reason]:
        """The protected paths that lie in this workspace."""
        reasons = self.protections.reasons.items()
        return {relative(p, self._below): reason for p, reason in reasons if within(p, self._below)}

    def limited_paths(self) -> dict[str, Access]:
        """The outermost paths at which a protection takes away some of the actor's access."""
        limited = {}
        for path, reason in self.protected().items():
            verdict, parent = self.judge(path), path.rpartition("/")[0] or "."
            is_new_here = path == "." or verdict.access != self.access(parent)
            if verdict.reason and is_new_here and reason is not Reason.INTERNAL:
                limited[path] = verdict.access
        return limited

    @cached_property
    def boundaries(self) -> set[str]:
        """The paths whose access may differ from that of their folder."""
        return {*self.protected(), *(grant.path for grant in self.grants)}

    def leads_to_a_grant(self, folder: str) -> bool:
        return any(within(grant.path, folder) for grant in self.grants)

    def resolve(self, path: str) -> str:
        if "\0" in path:
            raise ToolError("A path cannot contain a NUL character.")
        if (real := self._locate(path)) is None or path.startswith("~/"):
            raise ToolError(f"{path} is outside the workspace, or links to a place outside it.")
        return real

    def check(self, path: str, needed: Access) -> str:
        """The real path of a file that the actor may use so."""
        real = self.resolve(path)
        verdict = self.judge(real)
        if verdict.access == needed == Access.WRITE:
            verdict = self._judge_new_file(real) or verdict
        if verdict.access >= needed:
            return real
        via = "" if real == os.path.normpath(path) else f" (really {real})"
        raise ToolError(f"{path}{via} is {explain(verdict, needed)}")

    def _judge_new_file(self, path: str) -> Verdict | None:
        """A file that does not exist yet is not in the survey, and is judged by its name."""
        if os.path.lexists(self.on_disk(path)):
            return None
        in_run, listings = self._in_run(path), self.protections.survey.listings
        for place in list(lineage(in_run))[:-1]:
            parent, _, name = place.rpartition("/")
            listing = listings.get(parent or ".")
            beside = {*listing.files, *listing.folders} if listing else set()
            if name not in beside and makes_a_git_folder(beside | {name}):
                return Verdict(Access.READ, place, Reason.RUN_BY_GIT)
        return self.protections.judge_by_name(in_run, self._grants_in_run)

    def open_folder(self, path: str) -> AbstractContextManager[int]:
        """Follows no link, so one that is swapped in after `check` leads nowhere."""
        return open_below(self._holder_of(path), self._in_run(path or "."))

    def entries(self, path: str, folder: int) -> dict[str, os.DirEntry[str]]:
        """Those of a folder that is open as `folder`. Each one's `path` leads to it from there."""
        entries = list(os.scandir(folder))
        if overlay := self.overlay_with(path):
            entries = [entry for entry in entries if not marks_a_deletion(entry)]
            entries += overlay.entries_below(self._in_run(path or "."))
        return {entry.name: entry for entry in sorted(entries, key=attrgetter("name"))}

    def open_parent(self, path: str) -> AbstractContextManager[int]:
        """The folder in which the last name of the path can be opened for reading."""
        return open_below(self._holder_of(path), self._in_run(path.rpartition("/")[0] or "."))

    def open_parent_to_write(self, path: str, *, create: bool) -> AbstractContextManager[int]:
        """The same for changing it. With `create`, the folders that are missing are made."""
        if overlay := self.overlay_with(path):
            overlay.copy_up(self._in_run(path))
        parent = self._in_run(path.rpartition("/")[0] or ".")
        return open_below(self._owner_of(path), parent, create=create)


def about_shared_folders(workspace: Workspace, output: str) -> list[str]:
    """A line for a command that may have failed at what its private copy shares."""
    shared = sorted(path for path in workspace.paths_apart if workspace.access(path) == Access.READ)
    if not shared or not re.search("read-only file system|resource busy", output, re.IGNORECASE):
        return []
    named = ", ".join(shared[:5])
    return [
        f"[Read-only, since your private copy shares them with other actors: {named}."
        " Nothing can be installed or committed here, and no folder that holds them can be moved or"
        " removed. Say in your answer what is needed.]"
    ]


def explain(verdict: Verdict, needed: Access) -> str:
    """Why the access is less than is needed, and which grant would give more."""
    if not verdict.reason:
        return "read-only for you." if verdict.access else "not among your files."
    state = f"{'read-only' if verdict.access else 'hidden'}, since {verdict.reason.value}."
    if verdict.reason.access_if_named < needed:
        return state
    grant = {"path": verdict.place, "mode": "read-write" if needed > Access.READ else "read-only"}
    return f"{state} The user can add this to the run's capabilities.files: {json.dumps(grant)}"
