"""Reading and replacing one file, following no link and losing no write."""

import fcntl
import hashlib
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agentd.errors import ToolError
from agentd.folders import READING
from agentd.tools.workspace import Workspace

MAX_FILE = 256 * 1024 * 1024


def read_file(name: str, folder: int) -> tuple[bytes, os.stat_result]:
    """Reads a regular file. A pipe does not make it wait, and a link is not followed."""
    descriptor = os.open(name, READING, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            raise ToolError(f"{name} is a folder. List it with glob.")
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE:
            raise ToolError(f"{name} is not a regular file of at most 256 MB.")
        data = os.read(descriptor, status.st_size + 1)
        while len(data) != status.st_size and (more := os.read(descriptor, 1 << 20)):
            data += more
        return data, status
    finally:
        os.close(descriptor)


def read_start(name: str, folder: int, size: int) -> bytes:
    """The first bytes of a file, in as few system calls as there can be."""
    descriptor = os.open(name, READING, dir_fd=folder)
    try:
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)


def read_granted(workspace: Workspace, real: str) -> bytes:
    """What the actor sees of a file, given the real path that `Workspace.check` gave."""
    if (substitute := workspace.substitute(real)) is not None:
        return substitute
    with workspace.open_parent(real) as folder:
        return read_file(real.rpartition("/")[2], folder)[0]


def content_digest(data: bytes) -> str:
    """By this, `write` knows whether a file is still as its actor saw it."""
    return hashlib.sha256(data).hexdigest()[:16]


class LockedFile:
    """A file that no other actor's `write` or `edit` can change meanwhile. It need not exist."""

    def __init__(self, folder: int, name: str) -> None:
        self._folder, self._name = folder, name
        self.data: bytes | None = None
        self._status: os.stat_result | None = None
        with suppress(FileNotFoundError):
            self.data, self._status = read_file(name, folder)

    def store(self, data: bytes, *, commands_run: bool) -> None:
        """A command that has the file open or mounted would lose its writes to a new one."""
        if self._status and not os.access(self._name, os.W_OK, dir_fd=self._folder):
            raise ToolError(f"{self._name} is write-protected.")
        if commands_run and self._status and self._status.st_nlink == 1:
            self._overwrite(data)
        else:
            self._replace(data)

    def _overwrite(self, data: bytes) -> None:
        flags = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(self._name, flags, dir_fd=self._folder), "wb") as file:
            file.write(data)
            file.truncate()
            os.fsync(file)

    def _replace(self, data: bytes) -> None:
        """All or nothing, so a crash or a full disk leaves the old content."""
        draft, folder = f".agentd-{secrets.token_hex(6)}", self._folder
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            with open(os.open(draft, flags, 0o666, dir_fd=folder), "wb") as file:
                if self._status:
                    with suppress(PermissionError):
                        os.fchown(file.fileno(), self._status.st_uid, self._status.st_gid)
                    os.fchmod(file.fileno(), stat.S_IMODE(self._status.st_mode))
                file.write(data)
                file.flush()
                os.fsync(file)
            os.replace(draft, self._name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


@contextmanager
def locked_file(workspace: Workspace, real: str, *, create: bool) -> Iterator[LockedFile]:
    with workspace.open_parent_to_write(real, create=create) as folder:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield LockedFile(folder, real.rpartition("/")[2])
