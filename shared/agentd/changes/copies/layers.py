"""The folders of files that overlays lie on. Many copies share one.

A copy claims a layer with a hard link to the layer's record, so the claim ends with the copy's own
folder. A layer that nobody claims is kept, and is turned into the next one that is needed.
"""

import os
import secrets
import time
from collections.abc import Callable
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
from agentd.folders import remove
from agentd.text import digest

_RECORD = "layer.json"  # a layer without one is half made
_MOST_UPDATED = 1 / 4  # of a layer's files. Beyond that, it is quicker to write all of them.
_TRUSTED_SECONDS = 30  # after a check, by the new copies of the same run
_checked: dict[Path, tuple[str, float]] = {}  # for which run, and when


class Layer(Struct, frozen=True):
    files: Snapshot
    maker: str  # the boot and the user for which it was made


class Layers:
    """Every method blocks, so call it from a thread."""

    def __init__(self, store: Path) -> None:
        self._home, self._lock = store / ".layers", store / "layers.lock"

    def newest(self) -> Snapshot | None:
        """The files of the layer that was made last."""
        records = filter(None, (load_json(file, Layer) for file in self._home.glob(f"*/{_RECORD}")))
        own = [layer.files for layer in records if layer.maker == _maker()]
        return max(own, key=lambda files: files.taken_ns, default=None)

    def claim(
        self, files: Snapshot, claim: Path, store: ContentStore, set_times: Callable[[str], None]
    ) -> str:
        """Gives a folder that has these files, and keeps them as they are while `claim` exists."""
        content = (_maker(), files.tree, sorted(files.modes.items()))
        layer = self._home / digest(ascii(content).encode())
        with suppress(FileNotFoundError):
            if layer in _checked and claim.samefile(layer / _RECORD):
                return str(layer / "files")
        with locked(self._lock):
            run_id, checked_at = _checked.get(layer, (None, 0))
            is_trusted = run_id == store.run_id and time.monotonic() - checked_at < _TRUSTED_SECONDS
            if not (is_trusted and (layer / _RECORD).exists()):
                if not _is_intact(layer):
                    self._make(layer, files, store)
                if not _is_claimed(layer):  # also a file that is the same may have been touched
                    set_times(str(layer / "files"))
                    write_json(layer / _RECORD, Layer(files, _maker()))
                _checked[layer] = (store.run_id, time.monotonic())
            claim.unlink(missing_ok=True)
            claim.hardlink_to(layer / _RECORD)
        return str(layer / "files")

    def _make(self, layer: Path, files: Snapshot, store: ContentStore) -> None:
        if _is_claimed(layer):  # it has been tampered with, but commands may have it mounted
            layer.rename(self._home / secrets.token_hex(8))
        _remove(layer)
        if not self._update_a_spare(layer, files, store):
            folder.fill(str(layer / "files"), store, files)

    def _update_a_spare(self, layer: Path, files: Snapshot, store: ContentStore) -> bool:
        for spare in self._unclaimed():
            old = load_json(spare / _RECORD, Layer)
            if old and old.maker == _maker() and _is_intact(spare):
                entries = files.entries(store)
                steps = compare(old.files.entries(store), entries)
                if len(steps) <= len(entries) * _MOST_UPDATED:
                    (spare / _RECORD).unlink()
                    _checked.pop(spare, None)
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
    _checked.pop(layer, None)
    remove(layer)


def _is_claimed(layer: Path) -> bool:
    return (layer / _RECORD).exists() and (layer / _RECORD).stat().st_nlink > 1


def _is_intact(layer: Path) -> bool:
    """Whether it is whole, and untouched by the user's own tools, such as a search and replace."""
    with suppress(OSError):
        made_ns, due = (layer / _RECORD).stat().st_mtime_ns, [str(layer / "files")]
        latest_ns = os.lstat(due[0]).st_ctime_ns
        while due:
            for entry in os.scandir(due.pop()):
                latest_ns = max(latest_ns, entry.stat(follow_symlinks=False).st_ctime_ns)
                if entry.is_dir(follow_symlinks=False):
                    due.append(entry.path)
        return latest_ns <= made_ns
    return False


@cache
def _maker() -> str:
    """A layer is not synced, so it lasts only until a reboot. A mount serves only its owner."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot} {os.getuid()} {os.getgid()}"
