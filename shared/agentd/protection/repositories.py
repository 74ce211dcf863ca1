"""What the user's repositories say about a file: whether it is tracked, committed or ignored."""

import os
import shutil
import tempfile
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from agentd.git import Git, GitError, nul_terminated

Stamp = tuple[int, int] | None


def stamp_of(path: Path) -> Stamp:
    """A value that changes whenever the file does."""
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_ctime_ns
    return None


def top_of(folder: Path) -> Path | None:
    """The top of the innermost repository that holds the folder."""
    return next((p for p in (folder, *folder.parents) if os.path.lexists(p / ".git")), None)


def git_folder_of(top: Path) -> Path:
    """Where a repository keeps its data, which for a worktree or a submodule is elsewhere."""
    with suppress(OSError, ValueError):
        if (top / ".git").is_file():
            return (top / (top / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
    return (top / ".git").resolve()


def common_folder_of(top: Path) -> Path:
    """The part of that data which a repository's worktrees share, with the config and the hooks."""
    own = git_folder_of(top)
    with suppress(OSError, ValueError):
        return (own / (own / "commondir").read_text().strip()).resolve()
    return own


class Repositories:
    """Paths are absolute. Where git cannot answer, nothing is tracked and nothing is ignored."""

    def __init__(self, git: Git) -> None:
        self._git = git

    def tracks_files_in(self, folder: Path) -> bool:
        if not (top := top_of(folder)):
            return False
        prefix = "" if top == folder else f"{folder.relative_to(top)}/"
        tracked = self.tracked(top)
        position = bisect_left(tracked, prefix)
        return position < len(tracked) and tracked[position].startswith(prefix)

    def tracked(self, top: Path, index: Path | None = None) -> list[str]:
        """The sorted paths of a repository's index, or of a copy of that."""
        index = index or git_folder_of(top) / "index"
        return _tracked(self._git.program, top, index, stamp_of(index))

    def head(self, top: Path) -> str | None:
        """The commit that is checked out."""
        with suppress(GitError):
            return self._git.at(str(top)).text("rev-parse", "--verify", "HEAD")
        return None

    def committed(self, file: Path) -> bytes | None:
        """The content in HEAD of a file that is tracked."""
        if not (top := top_of(file.parent)):
            return None
        path, tracked = str(file.relative_to(top)), self.tracked(top)
        position = bisect_left(tracked, path)
        if tracked[position : position + 1] != [path]:
            return None
        return _committed(self._git.program, top, path, stamp_of(git_folder_of(top) / "index"))

    def index_without(self, top: Path, files: Iterable[Path]) -> bytes | None:
        """The repository's index less what is staged of these files, or None if nothing is."""
        paths = tuple(sorted(str(file.relative_to(top)) for file in files))
        return _index_without(self._git.program, top, paths, stamp_of(git_folder_of(top) / "index"))

    def ignored(self, folders: Iterable[Path]) -> set[Path]:
        by_top: defaultdict[Path | None, list[Path]] = defaultdict(list)
        for folder in folders:
            by_top[top_of(folder.parent)].append(folder)
        found: set[Path] = set()
        for top in filter(None, by_top):
            asked = nul_terminated(f"./{folder.relative_to(top)}/" for folder in by_top[top])
            with suppress(GitError):
                names = self._git.at(str(top)).names(
                    "check-ignore", "--no-index", "-z", "--stdin", given=asked, allowed=(0, 1)
                )
                found |= {top / name for name in names}
        return found


@lru_cache(maxsize=16)
def _tracked(program: str | None, top: Path, index: Path, stamp: Stamp) -> list[str]:
    git = Git(program, str(top)).at(str(top), GIT_INDEX_FILE=str(index))
    with suppress(GitError):
        return sorted(git.names("ls-files", "-z"))
    return []


@lru_cache(maxsize=4096)
def _committed(program: str | None, top: Path, path: str, index: Stamp) -> bytes | None:
    with suppress(GitError):
        return Git(program, str(top)).run("cat-file", "blob", f"HEAD:{path}").stdout
    return None


@lru_cache(maxsize=16)
def _index_without(
    program: str | None, top: Path, paths: tuple[str, ...], index: Stamp
) -> bytes | None:
    git = Git(program, str(top)).at(str(top), GIT_LITERAL_PATHSPECS="1")
    with suppress(GitError, OSError), tempfile.TemporaryDirectory() as scratch:
        if staged := git.names(
            "diff", "--cached", "--name-only", "--no-renames", "-z", "--", *paths
        ):
            copy = Path(shutil.copy2(git_folder_of(top) / "index", scratch))
            git = git.at(str(top), GIT_INDEX_FILE=str(copy))
            git.run("reset", "-q", "--no-refresh", "--", *staged)
            return copy.read_bytes()
    return None
