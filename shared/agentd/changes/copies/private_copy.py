"""One private copy: its record, and a folder that exists only while the copy is in use."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from agentd.actors.grants import Access
from agentd.changes.calls import Calls
from agentd.changes.content_store import ContentStore
from agentd.changes.copies import folder
from agentd.changes.copies.layout import find_layout, lies_in
from agentd.changes.copies.record import CopyRecord, Layout
from agentd.changes.copies.site import CopySite
from agentd.changes.entries import Changes, Entry, compare
from agentd.changes.json_files import load_json, write_json
from agentd.changes.locks import locked
from agentd.changes.periods import protections_with
from agentd.changes.saved_work import SavedWork
from agentd.changes.snapshot import Found, Snapshot
from agentd.errors import AgentdError
from agentd.protection.discovery import Site
from agentd.protection.rules import Protections
from agentd.protection.survey import lineage


class PrivateCopy:
    """Every method blocks, so call it from a thread."""

    def __init__(self, saved: SavedWork, copy_id: str, workspace: Site, store: Path) -> None:
        home, self._run_id = saved.copies_folder, saved.run_id
        self.id, self.workspace, self.place = copy_id, workspace, home / "records" / copy_id
        self.root = home / "folders" / copy_id  # stands for the top of the workspace's repository
        self.calls = Calls(self.place / "calls")
        self._store, self._file = store, self.place / "copy.json"

    def exists(self) -> bool:
        return self._file.exists()

    def create(self, record: CopyRecord) -> None:
        (self.place / "calls").mkdir(parents=True, exist_ok=True)
        with self.locked():
            if not self.exists():
                self.write(replace(record, due=record.due or record.base.files))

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
        return CopySite.of(self.workspace, self.root / record.prefix)

    def store(self, record: CopyRecord) -> AbstractContextManager[ContentStore]:
        site = self.site(record)
        return ContentStore.open(self._store, site.folder, site.git, self._run_id)

    def ready(self) -> CopyRecord:
        """The record, once the folder holds what it should."""
        if not (record := self.record()).due:
            return record
        with self.locked():
            if (record := self.record()).due:
                self._fill(record, record.due)
            return record

    def _fill(self, record: CopyRecord, files: Snapshot) -> None:
        site = self.site(record)
        if record.filling:
            with self.store(record) as store:
                folder.refill(site, store, record.filling, files)
        else:
            folder.remove(self.root)
            folder.fill(site, ContentStore(self._store, site.folder, site.git, self._run_id), files)
            self._copy_outer_ignore_rules(record, self.root)
        record.filling = folder.finish_filling(site, record.base, files, self.place / "clock")
        record.due = None
        self.write(record)

    def _copy_outer_ignore_rules(self, record: CopyRecord, root: Path) -> None:
        """Those of a repository whose top lies above the workspace."""
        outer = zip(Path(record.prefix).parents, Path(self.workspace.folder).parents, strict=False)
        for in_copy, original in outer:
            with suppress(OSError):
                shutil.copyfile(original / ".gitignore", root / in_copy / ".gitignore")

    def protections(self, record: CopyRecord) -> Protections:
        assert record.filling
        return protections_with(self.site(record), record.filling.pins, record.base.visible_secrets)

    def layout(self) -> Layout:
        """For a copy of this copy."""
        record = self.ready()
        filling, base = record.filling, record.base
        assert filling
        caches = set(base.caches)
        with self.store(record) as store:

            def save(found: Found) -> Snapshot:
                kept = {p: status for p, status in found.items() if not lies_in(p, caches)}
                return Snapshot.of(folder.entries_of(kept, store, filling), store)

            site, protections = self.site(record), self.protections(record)
            layout = find_layout(site, protections, self.id, filling.files, save)
        shared = {path: base.shared.get(path, self.id) for path in layout.shared}
        all_caches = sorted({*layout.caches, *base.caches})
        return replace(layout, shared=shared, caches=all_caches, git=base.git)

    def entries(self, record: CopyRecord, store: ContentStore) -> dict[str, Entry]:
        if record.due:
            return record.due.entries(store)
        assert record.filling
        return folder.current_entries(self.site(record), store, record.filling)

    def changes(self, record: CopyRecord, store: ContentStore) -> Changes:
        """What the copy would merge: all that differs from its base, less what git ignores."""
        changes = compare(record.base.files.entries(store), self.entries(record, store))
        if not record.filling or not changes:
            return changes
        site = self.site(record)
        pinned = folder.pinned_protections(site, record.filling)
        writable = (p for p in changes if pinned.judge(p, site.grants).access == Access.WRITE)
        changes = _without_ignored({path: changes[path] for path in writable}, site)
        if not any(Path(path).name == ".gitignore" for path in changes):
            return changes
        # An ignored file is not deleted because its rule has gone, as with a folder that has both.
        removals = {path: change for path, change in changes.items() if not change.new}
        with self._earlier_ignore_rules(record, store) as earlier:
            spared = removals.keys() - _without_ignored(removals, earlier).keys()
        return {path: change for path, change in changes.items() if path not in spared}

    @contextmanager
    def _earlier_ignore_rules(self, record: CopyRecord, store: ContentStore) -> Iterator[CopySite]:
        """A folder that has only the `.gitignore` files of the copy's base."""
        base = record.base.files.entries(store)
        rules = {path: entry for path, entry in base.items() if Path(path).name == ".gitignore"}
        with tempfile.TemporaryDirectory(dir=self.place) as root:
            (top := Path(root, record.prefix)).mkdir(parents=True, exist_ok=True)
            store.check_out(store.tree_of(rules), str(top))
            self._copy_outer_ignore_rules(record, Path(root))
            yield CopySite.of(self.workspace, top)

    def shelve(self) -> None:
        """Frees the folder's space. What it would merge is kept, and can fill it again."""
        self.calls.wait_until_ended()
        with self.locked():
            record = self.record()
            if record.filling:
                with self.store(record) as store:
                    record.due = self._worth_keeping(record, store)
            if record.due and record.due.unsaved and not (record.is_merged or record.is_scratch):
                return  # the store has no copy of a large file
            record.filling = None
            self.write(record)
            folder.remove(self.root)

    def _worth_keeping(self, record: CopyRecord, store: ContentStore) -> Snapshot:
        merged = record.trial if record.is_merged else None
        changes = merged.changes if merged else self.changes(record, store)
        after = record.base.files.entries(store) | {p: new for p, (_, new) in changes.items()}
        return Snapshot.of({path: entry for path, entry in after.items() if entry}, store)

    def delete(self) -> None:
        folder.remove(self.root)
        folder.remove(self.place)


def _without_ignored(changes: Changes, site: CopySite) -> Changes:
    """A new folder that holds only ignored files is left out with them."""

    def is_reachable(path: str) -> bool:  # git refuses a path that leads through a link
        parent = Path(site.folder, path).parent
        return os.path.realpath(parent) == str(parent)

    names = {
        f"{path}/" if all(entry.is_folder for entry in change if entry) else path: path
        for path, change in changes.items()
        if path != "." and is_reachable(path)
    }
    ignored = {names[name] for name in site.repositories.untracked_and_ignored(names)}
    files = (p for p, change in changes.items() if change.concerns_a_file and p not in ignored)
    needed = {above for path in files for above in lineage(path)}
    holders = {p for path in ignored for p in lineage(path) if p in changes and not changes[p].old}
    left_out = (ignored | holders) - needed
    return {path: change for path, change in changes.items() if path not in left_out}
