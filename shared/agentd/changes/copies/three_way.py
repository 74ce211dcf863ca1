"""Combining an actor's changes with what has been merged meanwhile, with conflicts marked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from agentd.changes.content_store import ContentStore
from agentd.changes.entries import Change, Changes, Entry
from agentd.changes.net import replay
from agentd.protection.survey import lineage

_OURS, _THEIRS = "your version", "merged meanwhile"
_LABELS = (_OURS, "base", _THEIRS)
_OPENING = f"<<<<<<< {_OURS}".encode()
_OUTER_MARKER = re.compile(f"^(<{{7}} {_OURS}|>{{7}} {_THEIRS})".encode(), re.MULTILINE)
_DIVIDER = re.compile(rb"^={7}\r?$", re.MULTILINE)
_NEW_FOLDER = Entry(0o040755)


@dataclass
class Combination:
    entries: dict[str, Entry]
    marked: dict[str, int] = field(default_factory=dict)  # as in CopyRecord
    lines: dict[str, list[int]] = field(default_factory=dict)  # at which those have conflicts
    kept: set[str] = field(default_factory=set)  # conflicts in which the actor's version stands
    renamed: set[str] = field(default_factory=set)  # old paths, whose edits have gone to the new
    clashes: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)  # of renames


def combine(changes: Changes, theirs: Mapping[str, Entry], store: ContentStore) -> Combination:
    result = Combination(dict(theirs))
    for path, change in changes.items():
        entry = replay(change, theirs.get(path), store)
        if entry == "conflict":
            entry = _with_markers(path, change, theirs.get(path), store, result)
        if entry:
            result.entries[path] = entry
        else:
            result.entries.pop(path, None)
    _settle_folders(result, changes)
    return result


def _with_markers(
    path: str, change: Change, theirs: Entry | None, store: ContentStore, result: Combination
) -> Entry | None:
    base, ours = change
    if ours and theirs and all(e.has_blob and not e.is_link for e in (base, ours, theirs) if e):
        texts = list(store.read([entry.content for entry in (ours, theirs, base) if entry]))
        earlier = texts[2] if base else b""
        merged, has_conflicts = store.merge_texts(earlier, texts[0], texts[1], _LABELS)
        if merged is not None and has_conflicts:
            result.marked[path] = sum(len(_DIVIDER.findall(text)) for text in texts[:2])
            numbered = enumerate(merged.split(b"\n"), 1)
            result.lines[path] = [n for n, line in numbered if line.startswith(_OPENING)]
            return Entry(ours.mode, store.add(merged))
    result.kept.add(path)
    return ours


def _settle_folders(result: Combination, changes: Changes) -> None:
    """A folder that one side removed stays for the other's files, unless a file took its place."""
    entries = result.entries
    for path in list(entries):
        if entries.get(path.rpartition("/")[0] or ".", Entry(0)).is_folder:
            continue
        for above in list(lineage(path))[1:-1]:
            if above not in entries or (not entries[above].is_folder and path in changes):
                if above in entries:
                    result.kept.add(above)
                entries[above] = _NEW_FOLDER
            elif not entries[above].is_folder:
                result.kept.add(above)
    files = {path for path in result.kept if path in entries and not entries[path].is_folder}
    for path in list(entries) if files else ():
        if not files.isdisjoint(list(lineage(path))[1:]):
            del entries[path]


def files_with_markers(
    changes: Changes, marked: Mapping[str, int], store: ContentStore
) -> list[str]:
    """Any changed file may have them, since the actor may have moved a marked one."""
    blobs = {path: new.content for path, (_, new) in changes.items() if new and new.has_blob}
    return [
        path
        for path, text in zip(blobs, store.read(list(blobs.values())), strict=True)
        if _OUTER_MARKER.search(text)
        or (path in marked and len(_DIVIDER.findall(text)) > marked[path])
    ]
