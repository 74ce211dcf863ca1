"""The folders of files that overlays lie on. Copies that begin with the same files share one.

A copy claims a layer with a hard link to the layer's record, so the claim ends with the copy's own
folder. A layer that nobody claims is kept, and is turned into the next one that is needed.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct

from agentd.changes.apply import Applier, Plan
from agentd.changes.content_store import ContentStore
from agentd.changes.copies import folder
from agentd.changes.entries import compare
from agentd.changes.json_files import load_json, write_json
from agentd.changes.locks import locked
from agentd.changes.snapshot import Snapshot
from agentd.text import digest

_RECORD = "layer.json"  # a layer without one is half made
_MOST_UPDATED = 1 / 4  # of a layer's files. Beyond that, it is quicker to write all of them.


class Layer(Struct, frozen=True):
    files: Snapshot
    boot: str  # its files are not synced, so they are trusted only until the machine stops


class Layers:
    """Every method blocks, so call it from a thread."""

    def __init__(self, store: Path) -> None:
        self._home, self._lock = store / "layers", store / "layers.lock"

    def claim(self, files: Snapshot, claim: Path, store: ContentStore) -> str:
        """Gives a folder that has these files, and keeps them as they are while `claim` exists."""
        layer = self._home / digest(ascii((_boot(), files.tree, files.modes)).encode())
        with suppress(FileNotFoundError):
            if claim.samefile(layer / _RECORD):
                return str(layer / "files")
        claim.unlink(missing_ok=True)
        with locked(self._lock):
            if not (layer / _RECORD).exists():
                self._make(layer, files, store)
            claim.hardlink_to(layer / _RECORD)
        return str(layer / "files")

    def _make(self, layer: Path, files: Snapshot, store: ContentStore) -> None:
        folder.remove(layer)
        if not self._update_a_spare(layer, files, store):
            folder.fill(str(layer / "files"), store, files)
        write_json(layer / _RECORD, Layer(files, _boot()))

    def _update_a_spare(self, layer: Path, files: Snapshot, store: ContentStore) -> bool:
        for spare in self._unclaimed():
            if (old := load_json(spare / _RECORD, Layer)) and old.boot == _boot():
                entries = files.entries(store)
                steps = compare(old.files.entries(store), entries)
                if len(steps) <= len(entries) * _MOST_UPDATED:
                    (spare / _RECORD).unlink()
                    spare.rename(layer)
                    applier = Applier(str(layer / "files"), store, layer / "aside")
                    applier.apply(Plan(steps, {}, [], []))
                    return True
            _remove(spare)
        return False

    def remove_unclaimed(self, *, spare: int) -> None:
        """Leaves that many of the newest."""
        if self._home.exists():
            with locked(self._lock):
                for layer in self._unclaimed()[spare:]:
                    _remove(layer)

    def _unclaimed(self) -> list[Path]:
        """The newest first."""
        unclaimed = (layer for layer in self._home.glob("*") if not _is_claimed(layer))
        return sorted(unclaimed, key=os.path.getmtime, reverse=True)


def _remove(layer: Path) -> None:
    (layer / _RECORD).unlink(missing_ok=True)
    folder.remove(layer)


def _is_claimed(layer: Path) -> bool:
    return (layer / _RECORD).exists() and (layer / _RECORD).stat().st_nlink > 1


@cache
def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
