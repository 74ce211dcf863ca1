"""A private git store that keeps a workspace's files by content, byte for byte.

It has its own index and none of the user's settings, attributes or hooks. The index is kept
between runs, so saving a file that has not changed costs one `stat`. Whatever a run writes to the
store is kept until that run is forgotten.
"""

import hashlib
import secrets
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Self

from agentd.changes.entries import Changes, Entry
from agentd.changes.locks import locked
from agentd.git import Git, nul_terminated

_CONFIG = """\
[core]
\trepositoryformatversion = 0
\tbare = true
\tcompression = 1
\tfsync = objects,reference
\tfsyncMethod = batch
\tprotectNTFS = false
\tprotectHFS = false
\tquotePath = false
[pack]
\twindow = 0
[repack]
\twriteBitmaps = false
"""
_NO_CONVERSION = "* -text -ident -filter -working-tree-encoding !eol !merge !diff\n"
_MODES = {"100644": 0o100644, "100755": 0o100755, "120000": stat.S_IFLNK | 0o777}
# Batched syncing goes through a temporary folder, in which git loses the pack that it is writing.
_AS_A_PACK = ("-c", "core.bigFileThreshold=1", "-c", "core.fsyncMethod=fsync")
_PACKS_IN_ONE_GO = (2, 37)  # the first git that writes one pack for a whole `update-index`
_MOST_PACKS = 50
_TRIES = 20
_MOST_CONFLICTS = 127  # `git merge-file` gives their number as its exit status


class ContentStore:
    """Write to it only within `open`, which keeps every other writer out."""

    def __init__(self, path: Path, workspace: str, git: Git, run_id: str) -> None:
        self._path, self._workspace, self.run_id = path, workspace, run_id
        self._git = git.at(str(path), GIT_DIR=str(path))

    @classmethod
    @contextmanager
    def open(cls, path: Path, workspace: str, git: Git, run_id: str) -> Iterator[Self]:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(path.with_suffix(".lock")):
            if not (path / "HEAD").exists():
                for name in ("objects/pack", "refs", "info"):
                    (path / name).mkdir(parents=True, exist_ok=True)
                (path / "config").write_text(_CONFIG)
                (path / "info/attributes").write_text(_NO_CONVERSION)
                (path / "HEAD").write_text("ref: refs/heads/unused\n")
            (path / "index.lock").unlink(missing_ok=True)  # left by a process that was killed
            yield cls(path, workspace, git, run_id)

    def save(self, paths: Iterable[str]) -> str:
        """Copies exactly these files and links of the workspace, and gives their tree."""
        wanted = list(paths)
        git = self._git.at(self._workspace, GIT_WORK_TREE=self._workspace)
        listed = git.run("ls-files", "-z", allowed=(0, 128))
        if listed.returncode:  # the index is only a cache, and a crash of the machine can tear it
            (self._path / "index").unlink(missing_ok=True)
        gone = set(listed.stdout.split(b"\0")) - set(nul_terminated(wanted).split(b"\0")) - {b""}
        if gone:
            git.run("update-index", "--force-remove", "-z", "--stdin", given=b"\0".join(gone))
        return self._add_files(git, wanted)

    def save_with_modes(self, modes: Mapping[str, int]) -> dict[str, Entry]:
        """Copies a few files, which have these modes, and leaves the index as it is."""
        if not modes:
            return {}
        with self._with_empty_index() as git:
            git = git.at(self._workspace, GIT_WORK_TREE=self._workspace)
            saved = _entries(self._git.program, self._path, self._add_files(git, modes))
        return {p: e if e.is_link else Entry(modes[p], e.content) for p, e in saved.items()}

    def add(self, content: bytes) -> str:
        return self.keep(self._git.text("hash-object", "-w", "--stdin", given=content))

    def check_out(self, tree: str, folder: str) -> None:
        """Writes the tree's files into the folder."""
        with self._with_empty_index() as git:
            git = replace(git.at(folder, GIT_WORK_TREE=folder), umask=0o022)
            git.run("read-tree", tree)
            git.run("checkout-index", "--all")

    def _add_files(self, git: Git, paths: Iterable[str]) -> str:
        # One pack is written and synced much faster than thousands of loose objects.
        as_a_pack: tuple[str, ...] = _AS_A_PACK if git.version >= _PACKS_IN_ONE_GO else ()
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        listed = nul_terminated(paths)
        # git gives up at a file that shrinks while it is read, as a program's log or database may.
        for _ in range(_TRIES - 1):
            if git.run(*as_a_pack, *update, given=listed, allowed=(0, 128)).returncode == 0:
                break
            as_a_pack = ()  # a loose object is read in one go, and need not be written again
        else:
            git.run(*update, given=listed)
        if len(list((self._path / "objects/pack").glob("*.pack"))) > _MOST_PACKS:
            self._git.run("repack", "-dqn", "--geometric=2")
        return self.keep(git.text("write-tree"))

    def entries(self, tree: str) -> dict[str, Entry]:
        with _listing_a_tree:  # so that a tree which many threads want is read once
            return dict(_entries_of_a_recent_tree(self._git.program, self._path, tree))

    def tree_of(self, entries: Mapping[str, Entry | None], on: str | None = None) -> str:
        """The tree with these files. Given one to build `on`, it has that one's others too."""
        files = ((path, entry) for path, entry in entries.items() if entry and entry.has_blob)
        lines = [f"{entry.git_mode} {entry.content}\t{path}" for path, entry in files]
        with self._with_empty_index() as git:
            if on:
                git.run("read-tree", on)
                lines = [f"0 {on}\t{path}" for path in entries if path != "."] + lines  # removals
            git.run("update-index", "-z", "--index-info", given=nul_terminated(lines))
            return self.keep(git.text("write-tree"))

    def read(self, blobs: list[str]) -> Iterator[bytes]:
        """The content of each, one at a time."""
        with tempfile.TemporaryFile(dir=self._path) as output:
            asked = "".join(f"{blob}\n" for blob in blobs).encode()
            self._git.run("cat-file", "--batch", given=asked, into=output)
            output.seek(0)
            for blob in blobs:
                size = output.readline().split()[-1]
                if not size.isdigit():
                    raise OSError(f"the saved copy {blob} is missing from {self._path}")
                yield output.read(int(size))
                output.read(1)

    def merge(self, base: str, ours: str, theirs: str) -> str | None:
        """The blob with the changes of both sides, or None if they conflict."""
        earlier, one, other = self.read([base, ours, theirs])
        merged, conflicts = self.merge_texts(earlier, one, other)
        return None if merged is None or conflicts else self.add(merged)

    def merge_texts(
        self, base: bytes, ours: bytes, theirs: bytes, labels: tuple[str, ...] = ()
    ) -> tuple[bytes | None, bool]:
        """The merged text, or None if they are not text, and whether it has conflict markers."""
        with tempfile.TemporaryDirectory(dir=self._path) as scratch:
            files = [Path(scratch, name) for name in ("ours", "base", "theirs")]
            for file, data in zip(files, (ours, base, theirs), strict=True):
                file.write_bytes(data)
            named = [word for label in labels for word in ("-L", label)]
            done = self._git.run("merge-file", "-p", *named, *map(str, files), allowed=range(256))
        return (done.stdout if done.returncode <= _MOST_CONFLICTS else None), done.returncode > 0

    def patch(self, changes: Changes, prefix: str, *, summary: bool) -> bytes:
        """A patch for `git apply`, with `prefix` before each path."""
        old = self.tree_of({prefix + path: change.old for path, change in changes.items()})
        new = self.tree_of({prefix + path: change.new for path, change in changes.items()})
        form = ("--stat=100", "--summary") if summary else ("--patch", "--binary")
        return self._git.run("diff-tree", "-r", *form, old, new).stdout

    def renames(self, changes: Changes) -> dict[str, str]:
        """New paths by old, where git finds an added file much like a removed one."""
        old = self.tree_of({path: change.old for path, change in changes.items()})
        new = self.tree_of({path: change.new for path, change in changes.items()})
        only_renames = ("--find-renames", "--no-rename-empty", "--diff-filter=R", "--name-status")
        said = self._git.names("diff-tree", "-r", "-z", *only_renames, old, new)
        return dict(zip(said[1::3], said[2::3], strict=True))

    def keep(self, tree_or_blob: str) -> str:
        """Keeps it until the run is forgotten, and gives it back."""
        if not (self._path / (ref := f"refs/runs/{self.run_id}/{tree_or_blob}")).exists():
            self._git.run("update-ref", ref, tree_or_blob)
        return tree_or_blob

    def forget(self, run_ids: Iterable[str]) -> None:
        """Deletes every copy that only these runs needed."""
        for run_id in run_ids:
            shutil.rmtree(self._path / "refs/runs" / run_id, ignore_errors=True)
        if not any((self._path / "refs/runs").glob("*/*")):
            (self._path / "HEAD").unlink()
            shutil.rmtree(self._path)
            return
        if not self._is_kept(self._git.text("write-tree", allowed=(0, 128))):
            (self._path / "index").unlink(missing_ok=True)
        self._git.run("repack", "-adqn")
        self._git.run("prune")

    def _is_kept(self, tree: str) -> bool:
        return bool(tree) and any((self._path / "refs/runs").glob(f"*/{tree}"))

    @contextmanager
    def _with_empty_index(self) -> Iterator[Git]:
        index = self._path / f"index-{secrets.token_hex(6)}"
        try:
            yield self._git.at(str(self._path), GIT_INDEX_FILE=str(index))
        finally:
            index.unlink(missing_ok=True)


def blob_id(content: bytes) -> str:
    """The name that this content has in a store."""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def _entries(program: str | None, store: Path, tree: str) -> dict[str, Entry]:
    found = {}
    git = Git(program, str(store)).at(str(store), GIT_DIR=str(store))
    for line in git.names("ls-tree", "-r", "-z", tree):
        description, _, path = line.partition("\t")
        mode, _, blob = description.split()
        if mode in _MODES:
            found[path] = Entry(_MODES[mode], blob)
    return found


_entries_of_a_recent_tree = lru_cache(maxsize=4)(_entries)
_listing_a_tree = threading.Lock()
