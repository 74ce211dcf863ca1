"""Making sure that a repository which a command has made cannot make the user's git run code."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from agentd.git import Git
from agentd.protection import git_config
from agentd.protection.repositories import git_folder_of
from agentd.protection.survey import Survey, inode_of

# The entries of a git folder that decide what git runs.
CONTROL_FILES = (*git_config.CONFIG_FILES, "hooks", "commondir")


class KnownRepositories(Struct, frozen=True):
    """What a command could not replace, by inode, since it may move the folders around them."""

    read_only: frozenset[int] = frozenset()
    writable: dict[int, list[str]] = {}  # git folders, each with its read-only control files


def disarm(found: Survey, known: KnownRepositories, git: Git) -> None:
    """Takes the hooks and all but plain config from whatever is not `known`."""
    git_folders = {Path(found.absolute(path)) for path in found.git_folders}
    trusted = {folder for folder in git_folders if inode_of(str(folder)) in known.read_only}
    for folder in git_folders:
        if trusted.isdisjoint([folder, *folder.parents]):
            kept = known.writable.get(inode_of(str(folder)) or 0, [])
            for name in (name for name in CONTROL_FILES if name not in kept):
                _disarm_control_file(folder / name, git_folders, git)
    for pointer in (Path(found.absolute(path)) for path in found.git_pointers):
        is_new = inode_of(str(pointer)) not in known.read_only
        if is_new and git_folder_of(pointer.parent) not in git_folders:
            _remove(pointer)


def _disarm_control_file(file: Path, git_folders: set[Path], git: Git) -> None:
    if not os.path.lexists(file):
        return
    is_regular = file.is_file() and not file.is_symlink()
    if file.name == "commondir" and is_regular and _target_of(file) in git_folders:
        return
    is_config = file.name in git_config.CONFIG_FILES and is_regular
    plain = git_config.only_plain(git, file) if is_config else None
    _remove(file)
    if plain is not None:
        with file.open("xb") as new:
            new.write(plain)


def _target_of(commondir: Path) -> Path | None:
    with suppress(OSError, ValueError):
        return (commondir.parent / commondir.read_text().strip()).resolve()
    return None


def _remove(path: Path) -> None:
    """Also from a folder that the command has write-protected."""
    if not os.access(path.parent, os.W_OK):
        path.parent.chmod(path.parent.stat().st_mode | stat.S_IRWXU)
    if path.is_dir() and not path.is_symlink():
        path.chmod(stat.S_IRWXU)
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
