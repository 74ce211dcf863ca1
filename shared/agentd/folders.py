"""Opening a folder so that no link is followed, not even one that is swapped in meanwhile."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # for a file, which may have become a pipe


@contextmanager
def open_below(top: str, path: str, *, create: bool = False) -> Iterator[int]:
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
