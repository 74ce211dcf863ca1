"""What a person does with a run's saved work: read its changes, and take them back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentd.changes.apply import Applier, Plan
from agentd.changes.content_store import ContentStore
from agentd.changes.copies.private_copy import PrivateCopy
from agentd.changes.entries import Changes
from agentd.changes.journal import Journal
from agentd.changes.net import net_changes
from agentd.changes.saved_work import SavedWork
from agentd.errors import AgentdError
from agentd.git import Git
from agentd.protection.repositories import top_of


class Review:
    def __init__(self, saved: SavedWork, journal: Journal, store: ContentStore) -> None:
        self._saved, self._journal, self._store = saved, journal, store
        self.workspace = journal.workspace_seen_from(saved.home)
        self.net = net_changes(journal.periods, store)

    @classmethod
    @contextmanager
    def open(cls, saved: SavedWork, journal: Journal) -> Iterator["Review"]:
        with saved.store(journal, Git.outside(journal.workspace_seen_from(saved.home))) as store:
            yield cls(saved, journal, store)

    def patch(self, *, summary: bool) -> bytes:
        return _patch(self.net.changes, self._store, self.workspace, summary=summary)

    def too_large(self) -> list[str]:
        """The changed files that the patch cannot show."""
        return _too_large(self.net.changes)

    def unclear(self) -> dict[str, list[str]]:
        """The files that changed after a crash, each with a command that prints it as it was."""
        git = ["git", f"--git-dir={self._saved.path_of_store(self._journal.store)}"]
        return {
            path: [*git, "cat-file", "blob", f"{period.before}:{path}"]
            for period in self._journal.periods
            for path in period.unclear
        }

    def undo(self, *, reverse: bool) -> Plan:
        """Takes the changes back, or with `reverse` makes them again. On a conflict, neither."""
        if not os.path.isdir(self.workspace):  # noqa: PTH112 (a plain string)
            raise AgentdError(f"The run's workspace, {self.workspace}, is not on this machine.")
        applier = Applier(self.workspace, self._store, self._saved.folder / "aside")
        plan = applier.plan(self.net if reverse else self.net.reversed())
        if not plan.conflicts:
            applier.apply(plan)
        return plan

    def overlapping_runs(self) -> list[str]:
        """Those that worked in the same files at the same time."""
        found = []
        for folder in self._saved.folder.parent.iterdir():
            with suppress(AgentdError):
                other = folder != self._saved.folder and SavedWork(self._saved.home, folder.name)
                if other and (journal := other.journal()) and self._journal.overlaps(journal):
                    found.append(folder.name)
        return sorted(found)


def patch_of_a_copy(copy: PrivateCopy, *, summary: bool) -> tuple[bytes, list[str]]:
    """What was changed in a private copy, and the files that are too large for the patch."""
    with copy.locked(), copy.store(record := copy.record()) as store:
        changes = copy.changes(record, store)
        return _patch(changes, store, copy.workspace.folder, summary=summary), _too_large(changes)


def _patch(changes: Changes, store: ContentStore, workspace: str, *, summary: bool) -> bytes:
    """In a repository its paths start at the top, since `git apply` reads them so."""
    top = top_of(Path(workspace)) or workspace
    prefix = "".join(f"{name}/" for name in Path(workspace).relative_to(top).parts)
    left_out = set(_too_large(changes))
    shown = {path: change for path, change in changes.items() if path not in left_out}
    return store.patch(shown, prefix, summary=summary)


def _too_large(changes: Changes) -> list[str]:
    return [path for path, change in changes.items() if any(e and e.is_unsaved for e in change)]
