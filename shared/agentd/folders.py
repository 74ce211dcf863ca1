"""Opening and removing folders that a command may have tampered with."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # for a file, which may have become a pipe


@contextmanager
def open_below(top: str, path: str, *, create: bool = False) -> Iterator[int]:
    """Follows no link, not even one that is swapped in meanwhile."""
    descriptor = os.open(top, FOLDER)
    try:
        for name in path.split("/") if path not in ("", ".") else ():
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            above, descriptor = descriptor, os.open(name, FOLDER, dir_fd=descriptor)
            os.close(above)
        yield descriptor
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Also what a command has write-protected."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(stat.S_IRWXU)
        for inner in path.iterdir():
            remove(inner)
        path.rmdir()
