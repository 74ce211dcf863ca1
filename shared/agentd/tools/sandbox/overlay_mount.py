"""Mounting a private copy's overlay for one command, which takes no privileges from Linux 5.11."""

import os
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

from agentd.changes.copies.overlay import Overlay
from agentd.executables import find_program
from agentd.folders import remove

# The folders are named by descriptors, since the options cannot hold every path. Without
# `volatile`, each command would end by syncing the whole file system.
_OPTIONS = "userxattr,volatile,lowerdir=/proc/self/fd/7,upperdir=/proc/self/fd/8"
_SCRIPT = f"""\
"$1" -cin -t overlay -o {_OPTIONS},workdir=/proc/self/fd/9 overlay "$3" 7<"$2" 8<"$3" 9<"$4" &&
shift 4 && kill -0 "$PPID" && exec "$@"
"""
_probing = threading.Lock()


def mounted_for(bubblewrap: str, overlay: Overlay, workspace: str) -> list[str]:
    """The start of a command line that runs bubblewrap with the overlay on its upper folder."""
    unshare, mount = _programs(workspace)
    remove(overlay.work_folder)
    overlay.work_folder.mkdir()
    return [
        *(unshare, "--user", "--map-root-user", "--mount"),
        *("/bin/sh", "-c", _SCRIPT, "sh"),
        *(mount, overlay.lower, overlay.upper, str(overlay.work_folder)),  # the script's $1 to $4
        *(bubblewrap, "--uid", str(os.getuid()), "--gid", str(os.getgid())),
    ]


@cache
def _programs(workspace: str) -> list[str]:
    return [find_program(name, workspace) or "" for name in ("unshare", "mount")]


def can_mount_overlays(storage: Path, workspace: str) -> bool:
    """It depends on the kernel, on what confines this process, and on the storage."""
    with _probing:
        return _probe(storage, workspace)


@cache
def _probe(storage: Path, workspace: str) -> bool:
    if not (bubblewrap := find_program("bwrap", workspace)) or not all(_programs(workspace)):
        return False
    scratch = Path(tempfile.mkdtemp(dir=storage))
    try:
        overlay = Overlay(str(scratch / "upper"), str(scratch / "lower"), scratch)
        Path(overlay.upper).mkdir()
        Path(overlay.lower, "replaced/gone").mkdir(parents=True)
        Path(overlay.lower, "file").touch()
        sandbox = ["--unshare-user", "--unshare-net", "--bind", "/", "/", "--chdir", overlay.upper]
        changes = ["/bin/sh", "-c", ": >> file && rm -r replaced && mkdir replaced"]
        done = subprocess.run(
            [*mounted_for(bubblewrap, overlay, workspace), *sandbox, *changes],
            env={"PATH": os.defpath},
            capture_output=True,
        )
        return done.returncode == 0 and not overlay.entries_below("replaced")
    finally:
        remove(scratch)
