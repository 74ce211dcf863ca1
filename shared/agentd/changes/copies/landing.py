"""Writing a merge into the parent's files. Its steps are stored first, so any worker can end it."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from agentd.changes.apply import Applier
from agentd.changes.content_store import ContentStore
from agentd.changes.copies.private_copy import PrivateCopy
from agentd.changes.entries import Change, Changes
from agentd.changes.net import Net

_MOST_LOCKED = 200  # folders, each of which takes a descriptor


def land(copy: PrivateCopy, target: Path, store: ContentStore) -> bool:
    """Gives whether all the changes of the copy's trial are in `target`. If not, none is."""
    record = copy.record()
    trial = record.trial
    assert trial
    if record.is_merged:
        return True
    applier = Applier(str(target), store, copy.place / "aside")
    for path, (_, new) in trial.changes.items():
        if new and new.is_unsaved:
            applier.provide(path, new, Path(copy.site(record).folder, path))
    with _no_edits_in(target, trial.changes):
        if trial.landing is None:
            plan = applier.plan(Net(trial.changes, {}))
            if plan.conflicts:
                return False
            steps = plan.steps
            copy.write(replace(record, trial=replace(trial, landing=steps)))
        else:
            steps = trial.landing
            applier.remove_drafts(steps)
            plan = applier.plan(_from_where_it_stopped(steps, target))
        try:
            if not plan.conflicts:
                applier.apply(plan)
                record.is_merged = True
        finally:
            if not record.is_merged:
                back = {path: step.reversed() for path, step in steps.items()}
                applier.apply(applier.plan(_from_where_it_stopped(back, target)))
            copy.write(replace(record, trial=replace(trial, landing=None)))
    return record.is_merged


def _from_where_it_stopped(steps: Changes, target: Path) -> Net:
    """A file that replaces a folder, or the reverse, is made only once that has been removed."""

    def is_between(path: str, old_and_new: Change) -> bool:
        kinds = {entry.is_folder for entry in old_and_new if entry}
        return len(kinds) > 1 and not os.path.lexists(target / path)

    return Net({p: Change(None, s.new) if is_between(p, s) else s for p, s in steps.items()}, {})


@contextmanager
def _no_edits_in(target: Path, paths: Iterable[str]) -> Iterator[None]:
    """Takes the locks that `write` and `edit` take, so that neither comes between plan and act."""
    with ExitStack() as locks:
        for folder in sorted({(target / path).parent.resolve() for path in paths})[:_MOST_LOCKED]:
            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                locks.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
