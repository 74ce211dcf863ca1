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
from agentd.protection.survey import inode_of, survey_opening_closed

# The entries of a git folder that decide what git runs.
CONTROL_FILES = (*git_config.CONFIG_FILES, "hooks", "commondir")


class KnownRepositories(Struct, frozen=True):
    """What a command could not replace, by inode, since it may move the folders around them."""

    read_only: frozenset[int] = frozenset()
    writable: dict[int, list[str]] = {}  # git folders, each with its read-only control files
    closed: frozenset[int] = frozenset()  # folders that could not be looked into


def disarm(workspace: str, known: KnownRepositories, git: Git, keep_in: Path) -> list[str]:
    """Takes the hooks and all but plain config from whatever is not `known`.

    The user may have made the repository meanwhile, so what it loses is kept in `keep_in`.
    Gives the paths of that.
    """
    found = survey_opening_closed(workspace, known.closed)
    git_folders = {Path(found.absolute(path)) for path in found.git_folders}
    trusted = {folder for folder in git_folders if inode_of(str(folder)) in known.read_only}
    suspects = []
    for folder in git_folders:
        if trusted.isdisjoint([folder, *folder.parents]):
            kept = known.writable.get(inode_of(str(folder)) or 0, [])
            suspects += [folder / name for name in CONTROL_FILES if name not in kept]
    for pointer in (Path(found.absolute(path)) for path in found.git_pointers):
        target = git_folder_of(pointer.parent)
        is_unchecked = target.is_relative_to(workspace) and target not in git_folders
        if is_unchecked and inode_of(str(pointer)) not in known.read_only:
            suspects.append(pointer)
    armed = [file for file in suspects if _is_armed(file, git_folders, git)]
    for file in armed:
        _disarm_file(file, keep_in / file.relative_to(workspace), git)
    return sorted(str(file.relative_to(workspace)) for file in armed)


def _is_armed(file: Path, git_folders: set[Path], git: Git) -> bool:
    if file.is_symlink() or not file.exists():
        return file.is_symlink()
    if file.name == "hooks" and file.is_dir() and os.access(file, os.R_OK):
        return any(hook.suffix != ".sample" for hook in file.iterdir())
    if file.name == "commondir" and file.is_file():
        return _target_of(file) not in git_folders
    return not (_is_a_config(file) and git_config.is_plain(git, file))


def _is_a_config(file: Path) -> bool:
    return file.name in git_config.CONFIG_FILES and file.is_file() and not file.is_symlink()


def _disarm_file(file: Path, keep_as: Path, git: Git) -> None:
    plain = git_config.only_plain(git, file) if _is_a_config(file) else None
    if not os.access(file.parent, os.W_OK):  # the command may have write-protected it
        file.parent.chmod(file.parent.stat().st_mode | stat.S_IRWXU)
    with suppress(OSError):
        keep_as.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, keep_as)
    if file.is_dir() and not file.is_symlink():
        file.chmod(stat.S_IRWXU)
        shutil.rmtree(file, ignore_errors=True)
    else:
        file.unlink(missing_ok=True)
    if plain is not None:
        with file.open("xb") as new:
            new.write(plain)


def _target_of(commondir: Path) -> Path | None:
    with suppress(OSError, ValueError):
        return (commondir.parent / commondir.read_text().strip()).resolve()
    return None
