"""One private copy: its record, and a folder that exists only while the copy is in use."""

from contextlib import AbstractContextManager
from pathlib import Path

from msgspec.structs import replace

from agentd.actors.grants import Access
from agentd.changes.calls import Calls
from agentd.changes.content_store import ContentStore
from agentd.changes.copies import folder, ignored
from agentd.changes.copies.file_times import Original, copy_times, make_outputs_look_old
from agentd.changes.copies.layers import Layers
from agentd.changes.copies.layout import find_layout, lies_in
from agentd.changes.copies.overlay import WORK_FOLDER, Overlay
from agentd.changes.copies.record import CopyRecord, Layout
from agentd.changes.copies.site import CopyRepositories, CopySite
from agentd.changes.copies.stacking import Stacking, stack
from agentd.changes.entries import Changes, Entry, compare
from agentd.changes.json_files import load_json, write_json
from agentd.changes.locks import locked
from agentd.changes.periods import protections_with
from agentd.changes.saved_work import SavedWork
from agentd.changes.snapshot import Found, Snapshot
from agentd.errors import AgentdError
from agentd.folders import remove
from agentd.protection.discovery import Site
from agentd.protection.rules import Protections


class PrivateCopy:
    """Every method blocks, so call it from a thread."""

    def __init__(self, saved: SavedWork, copy_id: str, workspace: Site, store: Path) -> None:
        home, self._run_id = saved.copies_folder, saved.run_id
        self.id, self.workspace, self.place = copy_id, workspace, home / "records" / copy_id
        self.root = home / "folders" / copy_id  # stands for the top of the workspace's repository
        self.calls = Calls(self.place / "calls")
        self._home = home
        self._store, self._file = store, self.place / "copy.json"
        self._claim, self._clock = self.place / "layer", self.place / "clock"

    def exists(self) -> bool:
        return self._file.exists()

    def create(self, record: CopyRecord, stacking: Stacking | None = None) -> None:
        """With `stacking` it is an overlay, made now. A full copy waits for its first use."""
        (self.place / "calls").mkdir(parents=True, exist_ok=True)
        with self.locked():
            if self.exists():
                return
            files = record.due or record.base.files
            if stacking:
                remove(self.root)
                stack(self._overlay_on(stacking.layer, record), stacking, self._store_to_read())
                on_top = _files_in(stacking.differences)
                timeless = copy_times(self.site(record).folder, on_top, self._original(record))
                self._finish_filling(record, files, timeless, stacking.layer)
            else:
                self.write(record if record.filling else replace(record, due=files))

    def locked(self) -> AbstractContextManager[None]:
        """Whoever writes the record holds this. It is taken before the store's lock."""
        return locked(self.place / "lock")

    def record(self) -> CopyRecord:
        if (record := load_json(self._file, CopyRecord)) is None:
            raise AgentdError(
                f"The private copy of {self.id} is not in {self.place}. All workers and runners"
                " must share AGENTD_HOME."
            )
        return record

    def write(self, record: CopyRecord) -> None:
        write_json(self._file, record)

    def site(self, record: CopyRecord) -> CopySite:
        index = self._home / record.base.git.index if record.base.git else None
        return CopySite.of(self.workspace, self.root / record.prefix, index)

    def store(self, record: CopyRecord) -> AbstractContextManager[ContentStore]:
        site = self.site(record)
        return ContentStore.open(self._store, site.folder, site.git, self._run_id)

    def _store_to_read(self) -> ContentStore:
        return ContentStore(self._store, str(self.root), self.workspace.git, self._run_id)

    def ready(self) -> CopyRecord:
        """The record, once the folder holds what it should."""
        if not (record := self.record()).due:
            return record
        with self.locked():
            if (record := self.record()).due:
                self._fill(record, record.due)
            return record

    def _fill(self, record: CopyRecord, files: Snapshot) -> None:
        self._complete_overlay(record)
        site = self.site(record)
        if record.filling:
            with self.store(record) as store:
                timeless = _files_in(folder.refill(site, store, record.filling, files))
        else:
            remove(self.root)
            folder.fill(site.folder, store := self._store_to_read(), files)
            entries = store.entries(files.tree)
            timeless = copy_times(site.folder, entries, self._original(record, entries))
        self._finish_filling(record, files, timeless, layer=None)

    def _original(self, record: CopyRecord, entries: dict[str, Entry] | None = None) -> Original:
        """For a folder with these files, or else with those of the copy's base."""
        base = self._store_to_read().entries(record.base.files.tree) if entries else {}
        differing = {*compare(base, entries or {}), *record.base.unlike_the_workspace}
        parent = self.root.with_name(record.parent) / record.prefix if record.parent else None
        return Original(str(parent or self.workspace.folder), record.base.files.taken_ns, differing)

    def _finish_filling(
        self, record: CopyRecord, files: Snapshot, timeless: list[str], layer: Snapshot | None
    ) -> None:
        """`timeless` are the files whose times cannot be compared with those of the others."""
        site, layout = self.site(record), record.base
        ignored.copy_outer_ignore_rules(self.workspace, record.prefix, self.root)
        make_outputs_look_old(site.folder, timeless, site.repositories)
        record.filling = folder.finish_filling(site, layout, files, self._clock, layer)
        record.due = None
        self.write(record)

    def overlay(self, record: CopyRecord) -> Overlay | None:
        filling = record.filling
        return self._overlay_on(filling.layer, record) if filling and filling.layer else None

    def _overlay_on(self, files: Snapshot, record: CopyRecord) -> Overlay:
        def set_times(top: str) -> None:
            entries = store.entries(files.tree)
            timeless = copy_times(top, entries, self._original(record, entries))
            rules = CopyRepositories.by_the_workspaces_rules(
                self.workspace.git, self.workspace.folder
            )
            make_outputs_look_old(top, timeless, rules)

        store = self._store_to_read()
        lower = Layers(self._store).claim(files, self._claim, store, set_times)
        return Overlay(self.site(record).folder, lower, self.place)

    def make_full(self, *, start_over: bool = False) -> None:
        """Ends its being an overlay, so that several calls can work in it at once."""
        with self.locked():
            record = self.record()
            if start_over and record.filling:
                self.write(replace(record, due=record.filling.files, filling=None))
                self._claim.unlink(missing_ok=True)
            else:
                self._complete_overlay(record)

    def _complete_overlay(self, record: CopyRecord) -> None:
        """Leaves a refill due, which removes the marks of what was deleted."""
        if record.filling and (overlay := self.overlay(record)):
            site = self.site(record)
            with self.store(record) as store:
                files = Snapshot.of(folder.current_entries(site, store, record.filling), store)
            overlay.copy_up_all()
            record.filling = folder.completed(site, record.filling, files, self._clock)
            record.due = record.due or files
            self.write(record)
            self._claim.unlink()

    def protections(self, record: CopyRecord) -> Protections:
        assert record.filling
        return protections_with(self.site(record), record.filling.pins, record.base.visible_secrets)

    def layout(self) -> Layout:
        """For a copy of this copy, which is no overlay."""
        record = self.ready()
        filling, base = record.filling, record.base
        assert filling
        site = self.site(record)
        still_ignored = site.repositories.ignored(Path(site.folder, p) for p in base.ignored_caches)
        unignored = {p for p in base.ignored_caches if Path(site.folder, p) not in still_ignored}
        caches = set(base.caches) - unignored
        with self.store(record) as store:

            def save(found: Found) -> Snapshot:
                kept = {p: status for p, status in found.items() if not lies_in(p, caches)}
                return Snapshot.of(folder.entries_of(kept, store, filling), store)

            layout = find_layout(site, self.protections(record), self.id, filling.files, save)
        shared = {path: base.shared.get(path, self.id) for path in layout.shared}
        all_caches = sorted({*layout.caches, *caches})
        return replace(layout, shared=shared, caches=all_caches, git=base.git)

    def entries(self, record: CopyRecord, store: ContentStore) -> dict[str, Entry]:
        if record.due:
            return record.due.entries(store)
        assert record.filling
        return folder.current_entries(self.site(record), store, record.filling)

    def changes(self, record: CopyRecord, store: ContentStore) -> Changes:
        """What the copy would merge: all that differs from its base, less what git ignores."""
        if record.is_merged and record.trial:
            return record.trial.changes
        changes = compare(record.base.files.entries(store), self.entries(record, store))
        if not record.filling or not changes:
            return changes
        site = self.site(record)
        pinned = folder.pinned_protections(site, record.filling)
        writable = (p for p in changes if pinned.judge(p, site.grants).access == Access.WRITE)
        changes = {path: changes[path] for path in writable}
        if not any(map(ignored.has_ignore_rules, changes)):
            return ignored.mergeable(changes, record, store, site, earlier=site)
        with ignored.earlier_rules(self.workspace, site, record, store, self.place) as earlier:
            return ignored.mergeable(changes, record, store, site, earlier)

    def shelve(self, *, move_folder_to: Path | None = None) -> None:
        """Frees the folder's space. What it would merge is kept, and can fill it again."""
        self.calls.wait_until_ended()
        with self.locked():
            record = self.record()
            if record.is_merged:  # nobody works in it again, and its trial has its changes
                record.due = None
            elif record.filling:
                with self.store(record) as store:
                    record.due = record.base.files.after(self.changes(record, store), store)
            if record.due and record.due.unsaved and not (record.is_scratch or move_folder_to):
                return  # the store has no copy of a large file
            record.filling = None
            self.write(record)
            if move_folder_to:
                self.root.rename(move_folder_to)
            for path in (self.root, self.place / WORK_FOLDER, self._claim):
                remove(path)

    def delete(self) -> None:
        remove(self.root)
        remove(self.place)


def _files_in(changes: Changes) -> list[str]:
    """Those that the changes write."""
    return [path for path, (_, new) in changes.items() if new and new.has_blob]
