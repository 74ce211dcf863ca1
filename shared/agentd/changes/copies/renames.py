"""Bringing an edit and a rename of the same file together, whichever side made which."""

from collections.abc import Mapping
from typing import NamedTuple

from agentd.changes.content_store import ContentStore
from agentd.changes.copies.site import CopySite
from agentd.changes.entries import Change, Changes, Entry


class Renames(NamedTuple):
    """New paths by old, of files that one side has renamed and the other has edited in place."""

    ours: dict[str, str]
    theirs: dict[str, str]

    @classmethod
    def find(cls, ours: Changes, theirs: Changes, store: ContentStore, site: CopySite) -> "Renames":
        """A move to a path that git ignores counts as a deletion, since nothing merges there."""

        def meeting_edits(of_one: Changes, of_the_other: Changes) -> dict[str, str]:
            edited = {p for p, c in of_the_other.items() if all(e and e.has_blob for e in c)}
            if not any(of_one[path].new is None for path in edited & of_one.keys()):
                return {}
            found = store.renames(of_one)
            found = {o: n for o, n in found.items() if o in edited and n not in of_the_other}
            ignored = site.repositories.untracked_and_ignored(found.values())
            return {old: new for old, new in found.items() if new not in ignored}

        return cls(meeting_edits(ours, theirs), meeting_edits(theirs, ours))

    @property
    def old_paths(self) -> set[str]:
        return {*self.ours, *self.theirs}

    def follow(
        self, changes: Changes, theirs: Mapping[str, Entry]
    ) -> tuple[Changes, dict[str, Entry]]:
        """Both sides as they would be if each of these files had always had its new path."""
        changes, entries = dict(changes), dict(theirs)
        for old, new in self.ours.items():
            changes[new] = Change(changes.pop(old).old, changes[new].new)
            entries[new] = entries.pop(old)
        for old, new in self.theirs.items():
            changes[new] = changes.pop(old)
        return changes, entries


def clashing_renames(
    ours: Changes, theirs: Changes, store: ContentStore
) -> dict[str, tuple[str | None, str | None]]:
    """The files that the sides have sent to different places, each with both. None is deletion."""
    gone = [p for p, change in ours.items() if not change.new and theirs.get(p) == change]
    if not gone:
        return {}
    by_us, by_them = store.renames(ours), store.renames(theirs)
    places = {path: (by_us.get(path), by_them.get(path)) for path in gone}
    # Among files that are much alike, git may pair the same new paths with other old ones.
    shared = {None, *(ours.keys() & theirs.keys())}
    return {path: both for path, both in places.items() if not shared.issuperset(both)}
