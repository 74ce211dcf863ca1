"""All the private copies of one run. They lie in its saved work."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agentd.changes.content_store import ContentStore
from agentd.changes.copies.git_state import keep_git_state
from agentd.changes.copies.layers import Layers
from agentd.changes.copies.layout import find_layout
from agentd.changes.copies.private_copy import PrivateCopy
from agentd.changes.copies.record import BRANCH, WORKSPACE, CopyRecord, Layout
from agentd.changes.copies.stacking import Stacking, plan_stacking
from agentd.changes.json_files import write_json
from agentd.changes.locks import locked
from agentd.changes.periods import current_protections
from agentd.changes.saved_work import SavedWork, prepare
from agentd.changes.snapshot import take_snapshot
from agentd.protection.discovery import Site
from agentd.protection.repositories import top_of
from agentd.shared_work import SharedWork

_FEWEST_FILES_FOR_AN_OVERLAY = 500


class Wanted(NamedTuple):
    copy_id: str
    is_scratch: bool
    may_be_overlay: bool  # only if the calls in it will come one at a time


class Copies:
    """Every method blocks, so call it from a thread."""

    def __init__(
        self, saved: SavedWork, site: Site, can_mount: Callable[[], bool] = lambda: False
    ) -> None:
        """`can_mount` tells whether commands on this machine can work in an overlay."""
        self.saved, self.site, self.home = saved, site, saved.copies_folder
        self.can_mount = can_mount
        self.shelved_at = time.monotonic()  # when this process last looked for ended actors
        self._latest_overlays: tuple[Layout | None, int] = (None, 0)  # of what, and how many
        self._walks: dict[str, SharedWork[Layout]] = {}

    @classmethod
    def find(cls, saved: SavedWork, copy_ids: list[str]) -> PrivateCopy | None:
        """The first of those copies that exists, for a process that does not work on the run."""
        if not (origin := saved.origin_of_copies()):
            return None
        copies = cls(saved, saved.site_of(origin))
        return next((copies[name] for name in copy_ids if copies[name].exists()), None)

    def __getitem__(self, copy_id: str) -> PrivateCopy:
        return PrivateCopy(self.saved, copy_id, self.site, self._store)

    @property
    def prefix(self) -> str:
        """The workspace's path in its repository."""
        return os.path.relpath(self.site.folder, top_of(Path(self.site.folder)) or self.site.folder)

    def has(self, copy_id: str) -> bool:
        """This alone is quick enough for the event loop."""
        return bool(self.saved.origin_of_copies()) and self[copy_id].exists()

    def take(self, wanted: list[Wanted], parent: str, since: float | None = None) -> None:
        """Gives each the parent's files, as in `layout_of`. A copy that exists stays as it is."""
        layout, prefix = self.layout_of(parent, since), self.prefix
        stacking = self._stacking(layout, sum(each.may_be_overlay for each in wanted))
        for copy_id, is_scratch, may_be_overlay in wanted:
            record = CopyRecord(parent, layout, is_scratch, prefix)
            self[copy_id].create(record, stacking if may_be_overlay else None)

    def _stacking(self, layout: Layout, overlays: int) -> Stacking | None:
        """None if an overlay is impossible, or not worth it."""
        if not overlays or layout.files.unsaved:
            return None
        with self.store(self.site.folder) as store:
            if layout is self._latest_overlays[0]:  # `create` asks for one at a time
                overlays += self._latest_overlays[1]
            self._latest_overlays = (layout, overlays)
            is_large = len(store.entries(layout.files.tree)) >= _FEWEST_FILES_FOR_AN_OVERLAY
            if is_large and self.can_mount():
                return plan_stacking(layout, overlays, Layers(self._store).newest(), store)
        return None

    def layout_of(self, copy_id: str, since: float | None = None) -> Layout:
        """As it is now, or was at some moment `since`. Callers at one time share a walk."""
        walk = self._layout_of_the_workspace if copy_id == WORKSPACE else self[copy_id].layout
        return self._walks.setdefault(copy_id, SharedWork(walk)).result(since)

    def _layout_of_the_workspace(self) -> Layout:
        journal = self.saved.journal()
        with self.store(self.site.folder) as store:  # its lock also keeps merges from landing
            protections = current_protections(self.site, journal)
            layout = find_layout(
                self.site,
                protections,
                WORKSPACE,
                journal.latest if journal else None,
                lambda found: take_snapshot(store, found, set()),
            )
            return replace(layout, git=keep_git_state(self.site, protections, self.home))

    def store(self, folder: str) -> AbstractContextManager[ContentStore]:
        """The workspace's store, for saving the files of that folder."""
        return ContentStore.open(self._store, folder, self.site.git, self.saved.run_id)

    @cached_property
    def _store(self) -> Path:
        """The first process to take a copy names it, since a runner may have other paths."""
        if not (origin := self.saved.origin_of_copies()):
            origin = self.saved.origin_of(self.site)
            prepare(self.saved.home)
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locked(self.home / "lock"):
                write_json(self.home / "origin.json", origin)
        return self.saved.path_of_store(origin.store)

    def folder_of(self, copy_id: str) -> str:
        if copy_id == WORKSPACE:
            return self.site.folder
        return self[copy_id].site(self[copy_id].record()).folder

    def target_of(self, copy_id: str) -> str:
        """Where the copy merges: into its parent or, if that has merged already, where it did."""
        target = self[copy_id].record().parent
        while target != WORKSPACE and (record := self[target].record()).is_merged:
            target = record.parent
        return target

    def actors_with_folders(self) -> list[str]:
        folders = (self.home / "folders").glob("*")
        return sorted({path.stem for path in folders} - {BRANCH})

    def shelve(self, actor_id: str) -> None:
        """Frees the folders of an actor that has ended, also that of a `verify` which it left."""
        for left in (self.home / "folders").glob(f"{actor_id}.*"):
            self[left.name].delete()
        self[actor_id].shelve()

    def free_layers(self) -> None:
        """One stays for the next run, unless the user's own tools would come upon it."""
        if self.saved.origin_of_copies():
            is_in_the_way = self._store.is_relative_to(self.site.folder)
            Layers(self._store).remove_unclaimed(spare=0 if is_in_the_way else 1)
