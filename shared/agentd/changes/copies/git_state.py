"""The repository's HEAD and index as they were when a copy was taken, for git in that copy."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from agentd.changes.copies.record import GitState
from agentd.protection.discovery import Site
from agentd.protection.repositories import git_folder_of, top_of
from agentd.protection.rules import Protections
from agentd.text import digest


def keep_git_state(site: Site, protections: Protections, home: Path) -> GitState | None:
    """The index is kept as commands see it, without staged secrets. Copies share an equal one."""
    if not (top := top_of(Path(site.folder))) or not (head := site.repositories.head(top)):
        return None
    file = git_folder_of(top) / "index"
    with suppress(OSError):
        index = protections.substitutes.get(os.path.relpath(file, site.folder)) or file.read_bytes()
        if not (kept := home / f"index-{digest(index)}").exists():
            with tempfile.NamedTemporaryFile(dir=home, delete=False) as draft:
                draft.write(index)
            Path(draft.name).replace(kept)
        return GitState(head, kept.name)
    return None


def git_files(state: GitState | None, site: Site, home: Path) -> dict[Path, bytes]:
    """What commands see in place of those two. HEAD names its branch until that has moved on."""
    if not state or not (top := top_of(Path(site.folder))):
        return {}
    files = {git_folder_of(top) / "index": (home / state.index).read_bytes()}
    if state.is_detached or site.repositories.head(top) != state.head:
        files[git_folder_of(top) / "HEAD"] = f"{state.head}\n".encode()
    return files
