"""Merging a private copy into its parent's files: a trial first, then all of it or nothing."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from agentd.actors.grants import Access
from agentd.changes.apply import Applier
from agentd.changes.copies import landing, objections
from agentd.changes.copies.copies import Copies
from agentd.changes.copies.layout import lies_in
from agentd.changes.copies.record import CopyRecord, Layout, Trial
from agentd.changes.copies.renames import Renames, clashing_renames
from agentd.changes.copies.three_way import Combination, combine, files_with_markers
from agentd.changes.entries import Changes, compare
from agentd.changes.net import Net
from agentd.changes.snapshot import Snapshot
from agentd.protection.rules import Protections


class Merge:
    """Every method blocks, and may be repeated after a crash. The run's merges must take turns."""

    def __init__(self, copies: Copies, copy_id: str, number: int) -> None:
        self._copies, self._copy, self._number = copies, copies[copy_id], number
        self.target = copies.target_of(copy_id)
        self.copy_to_verify = f"{copy_id}.{number}"

    def earlier_trial(self) -> Trial | None:
        """What this attempt had found when its lease ended."""
        trial = self._copy.record().trial
        return trial if trial and trial.number == self._number else None

    def try_out(self, of_the_target: Protections) -> Trial:
        """Finds the changes. If they conflict, the copy is brought up to date and marked."""
        while not (trial := self._try_out_once(of_the_target)):
            pass
        return trial

    def _try_out_once(self, of_the_target: Protections) -> Trial | None:
        """None if the copy has been brought up to date, and nothing is in the way after all."""
        if self._copy.record().filling:
            self._copy.ready()
        with self._copy.locked():
            record = self._copy.record()
            with self._copy.store(record) as store:
                changes = self._copy.changes(record, store)
                unresolved = files_with_markers(
                    changes if record.marked else {}, record.marked, store
                )
            record.trial = Trial(self._number, changes)
            protected = [path for path in changes if not _may_write(of_the_target, path)]
            conflicts, is_behind = (protected, True) if protected else self._compare(changes)
            if is_behind or unresolved:
                combined = self._bring_up_to_date(record, protected)
                objection = objections.conflict(combined, unresolved, protected, conflicts)
                is_settled = not objection.details
                record.trial = None if is_settled else replace(record.trial, objection=objection)
            self._copy.write(record)
            return record.trial

    def _compare(self, changes: Changes) -> tuple[list[str], bool]:
        """The conflicts with the target, and whether the copy has to be brought up to date."""
        folder = self._copies.folder_of(self.target)
        with self._copies.store(folder) as store:
            plan = Applier(folder, store, self._copy.place / "aside").plan(Net(changes, {}))
        # Either side may have renamed a file that is gone on both.
        removed = {p for p, (old, new) in changes.items() if old and old.has_blob and not new}
        return plan.conflicts, bool(plan.conflicts or removed - plan.steps.keys())

    def _bring_up_to_date(self, record: CopyRecord, dropped: list[str]) -> Combination:
        """Only the record changes here. The folder follows when it is next used."""
        theirs = self._copies.layout_of(self.target)
        with self._copy.store(record) as store:
            base, now = record.base.files.entries(store), self._copy.entries(record, store)
            changes = compare(base, now)  # with the ignored files
            not_ours = {*dropped, *theirs.stand_ins}
            changes = {p: change for p, change in changes.items() if not lies_in(p, not_ours)}
            there = theirs.files.entries(store)
            their_changes = compare(base, there)
            renames = Renames.find(changes, their_changes, store, self._copy.site(record))
            combined = combine(*renames.follow(changes, there), store)
            combined.renamed = renames.old_paths
            assert record.trial
            combined.clashes = clashing_renames(record.trial.changes, their_changes, store)
            record.offered = {
                p for p, (_, new) in record.trial.changes.items() if new and new.content
            }
            ignored = changes.keys() - record.trial.changes.keys()
            for path in ignored & combined.marked.keys():
                combined.entries[path] = now[path]
                del combined.marked[path]
            record.base, record.due = theirs, Snapshot.of(combined.entries, store)
        combined.kept -= ignored
        record.marked = record.marked | combined.marked
        return combined

    def prepare_to_verify(self, trial: Trial) -> None:
        """Makes a scratch copy of the merged result."""
        theirs = self._copies.layout_of(self.target)
        with self._copies.store(self._copies.site.folder) as store:
            there = theirs.files.entries(store)
            merged = combine(trial.changes, there, store).entries
            files = theirs.files.after(compare(there, merged), store)
        layout = _sharing(theirs, files.unsaved, self._copy.id)
        self.clean_up()
        record = CopyRecord(
            self.target, layout, is_scratch=True, prefix=self._copies.prefix, due=files
        )
        self._copies[self.copy_to_verify].create(record)

    def is_prepared_to_verify(self) -> bool:
        return self._copies[self.copy_to_verify].exists()

    def clean_up(self) -> None:
        self._copies[self.copy_to_verify].delete()

    def fail_verification(self, trial: Trial, failure: str, output: str) -> Trial:
        """Gives the actor the files on which the check has failed."""
        with self._copy.locked():
            record = self._copy.record()
            combined = self._bring_up_to_date(record, [])
            record.trial = replace(trial, objection=objections.verify(combined, failure, output))
            self._copy.write(record)
            return record.trial

    def land(self) -> bool:
        """Gives False, with the parent's files as they were, if edits there are now in the way."""
        folder = self._copies.folder_of(self.target)
        with self._copy.locked(), self._copies.store(folder) as store:
            return landing.land(self._copy, Path(folder), store)


def _may_write(protections: Protections, path: str) -> bool:
    return protections.judge(path, protections.run_grants).access == Access.WRITE


def _sharing(layout: Layout, large_files: Iterable[str], holder: str) -> Layout:
    return replace(
        layout,
        shared=layout.shared | dict.fromkeys(large_files, holder),
        stand_ins=layout.stand_ins | dict.fromkeys(large_files, False),
    )
