"""What a run has changed in all, with the user's edits between its periods left out."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from agentd.changes.content_store import ContentStore
from agentd.changes.entries import Change, Changes, Entry
from agentd.changes.journal import Period


class Net(NamedTuple):
    changes: Changes
    moves: dict[str, str]  # as in Period

    def reversed(self) -> "Net":
        changes = {path: change.reversed() for path, change in self.changes.items()}
        return Net(changes, {to: origin for origin, to in self.moves.items()})


def net_changes(periods: Iterable[Period], store: ContentStore) -> Net:
    changes: Changes = {}
    origins: dict[str, str] = {}
    for period in periods:
        for path, change in period.changes.items():
            changes[path] = _combine(changes[path], change, store) if path in changes else change
        arrived = {to: origins.pop(origin, origin) for origin, to in period.moves.items()}
        origins |= arrived
    return Net(
        {path: changes[path] for path in sorted(changes) if changes[path].old != changes[path].new},
        {origin: to for to, origin in origins.items() if origin != to},
    )


def _combine(first: Change, second: Change, store: ContentStore) -> Change:
    """If the user has rewritten the run's own lines in between, their version is the new start."""
    start = replay(first.reversed(), second.old, store)
    return second if start == "conflict" else Change(start, second.new)


def replay(
    change: Change, current: Entry | None, store: ContentStore
) -> Entry | Literal["conflict"] | None:
    """What `current` becomes under a change that may have been made to another version of it."""
    old, new = change
    if current in (old, new):
        return new
    if not current or not old or not new:
        is_folder = all(entry.is_folder for entry in (current, old, new) if entry)
        return (new and current) if is_folder else "conflict"
    mode = new.mode if current.mode == old.mode else current.mode
    kinds = {(entry.is_folder, entry.is_link) for entry in (old, new, current)}
    if len(kinds) > 1:
        return "conflict"
    if current.content in (old.content, new.content):
        return Entry(mode, new.content)
    if old.content == new.content:
        return Entry(mode, current.content)
    if current.is_link or not all(entry.has_blob for entry in (old, new, current)):
        return "conflict"
    merged = store.merge(old.content, current.content, new.content)
    return Entry(mode, merged) if merged else "conflict"
