"""All the private copies of one run. They lie in its saved work."""

import os
import threading
import time
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from agentd.changes.content_store import ContentStore
from agentd.changes.copies.git_state import keep_git_state
from agentd.changes.copies.layout import find_layout
from agentd.changes.copies.private_copy import PrivateCopy
from agentd.changes.copies.record import BRANCH, WORKSPACE, CopyRecord, Layout
from agentd.changes.json_files import write_json
from agentd.changes.locks import locked
from agentd.changes.periods import current_protections
from agentd.changes.saved_work import SavedWork, prepare
from agentd.changes.snapshot import take_snapshot
from agentd.protection.discovery import Site
from agentd.protection.repositories import top_of


class Copies:
    """Every method blocks, so call it from a thread."""

    def __init__(self, saved: SavedWork, site: Site) -> None:
        self.saved, self.site, self.home = saved, site, saved.copies_folder
        self._surveying = threading.Lock()
        self._latest: tuple[float, Layout] | None = None  # with the time at which it was begun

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

    def take(self, copy_id: str, parent: str, *, is_scratch: bool) -> None:
        """Notes the parent's files as they are now, unless the copy exists. No folder is made."""
        if not self[copy_id].exists():
            self[copy_id].create(
                CopyRecord(parent, self.layout_of(parent), is_scratch, self.prefix)
            )

    def layout_of(self, copy_id: str) -> Layout:
        """Callers that ask for the workspace's at the same time share one walk of it."""
        if copy_id != WORKSPACE:
            return self[copy_id].layout()
        asked = time.monotonic()
        with self._surveying:
            if not self._latest or self._latest[0] < asked:
                self._latest = (time.monotonic(), self._layout_of_the_workspace())
            return self._latest[1]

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
