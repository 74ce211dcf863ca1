"""What a new overlay begins with: a layer, and on top of it whatever has to differ.

While merges land, each new copy has other files than the last. Putting the difference on top lets
them all share one layer.
"""

import os
import shutil
import stat
from pathlib import Path
from typing import NamedTuple

from agentd.changes.apply import Applier, Plan
from agentd.changes.content_store import ContentStore
from agentd.changes.copies.overlay import Overlay, writable
from agentd.changes.copies.record import Layout
from agentd.changes.entries import Change, Changes, compare
from agentd.changes.snapshot import Snapshot
from agentd.protection.survey import outermost

# Differences, in all the copies that are made at once. With more, a new layer is quicker.
_MOST_ON_TOP = 60
_TELLING_NAMES = (".gitignore", "HEAD", "commondir", "objects", "refs")


class Stacking(NamedTuple):
    layer: Snapshot
    differences: Changes
    telling: list[str]  # paths that decide what is protected, ignored or a repository


def plan_stacking(
    layout: Layout, copies: int, layer: Snapshot | None, store: ContentStore
) -> Stacking:
    """For that many copies: on the given layer if that will do, and else on a new one."""
    entries = layout.files.entries(store)
    telling = [path for path in entries if path.endswith(_TELLING_NAMES)]
    telling += [*layout.protected, *layout.stand_ins, *layout.caches]
    if layer and not layer.has_the_files_of(layout.files):
        differences = compare(layer.entries(store), entries)
        is_near = len(differences) * copies <= _MOST_ON_TOP
        if is_near and _can_lie_on_top(differences, [*entries, *telling]):
            store.keep(layer.tree)
            return Stacking(layer, differences, telling)
    return Stacking(layout.files, {}, telling)


def _can_lie_on_top(differences: Changes, needed: list[str]) -> bool:
    """Not if a file and a folder trade places, or a needed path lies in what has to go."""
    if any(old and new and old.is_folder != new.is_folder for old, new in differences.values()):
        return False
    gone = tuple(f"{path}/" for path, change in differences.items() if not change.new)
    return not gone or ("./" not in gone and not any(f"{p}/".startswith(gone) for p in needed))


def stack(overlay: Overlay, stacking: Stacking, store: ContentStore) -> None:
    """Makes the overlay's upper folder."""
    Path(overlay.upper).mkdir(parents=True)
    shutil.copymode(overlay.lower, overlay.upper)
    gone = outermost({path for path, change in stacking.differences.items() if not change.new})
    written = {path: Change(None, new) for path, (_, new) in stacking.differences.items() if new}
    for path in {*stacking.telling, *(path.rpartition("/")[0] for path in (*gone, *written))}:
        overlay.copy_up(path)
    for whiteout in (Path(overlay.upper, path) for path in gone):
        with writable(whiteout.parent):
            os.mknod(whiteout, stat.S_IFCHR, device=0)
    if written:
        Applier(overlay.upper, store, overlay.scratch / "aside").apply(Plan(written, {}, [], []))
