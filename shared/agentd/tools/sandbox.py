"""The arguments that make bubblewrap show a command its actor's files and nothing more."""

import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from agentd.actors.grants import Access, relative, within
from agentd.errors import ToolError
from agentd.tools import installations
from agentd.tools.sensitive import find_sensitive
from agentd.tools.workspace import Workspace

HOME = "/tmp/home"
_ISOLATION = (
    *("--unshare-user", "--unshare-ipc", "--unshare-pid", "--unshare-uts", "--unshare-cgroup-try"),
    *("--cap-drop", "ALL", "--new-session", "--die-with-parent"),
    *("--dev", "/dev", "--tmpfs", "/tmp", "--dir", HOME),
)


@cache
def _base() -> tuple[str, ...]:
    arguments = [shutil.which("bwrap") or "bwrap", *_ISOLATION]
    for path in map(Path, installations.SYSTEM):
        if path.is_symlink():
            arguments += ["--symlink", str(path.readlink()), str(path)]
        elif path.exists():
            arguments += ["--ro-bind", str(path), str(path)]
    return (*arguments, *_read_only(installations.system_files()))


def _read_only(paths: Iterable[str]) -> list[str]:
    outermost: list[str] = []
    for path in sorted(paths):
        if not any(within(path, above) for above in outermost):
            outermost.append(path)
    return [word for path in outermost for word in ("--ro-bind-try", path, path)]


def _is_plain(path: Path) -> bool:
    """Not a socket or a pipe, which lead out even when they are read-only, nor a closed folder."""
    return os.access(path, os.R_OK) and (path.is_dir() or path.is_file())


class Sandbox(ExitStack):
    """Holds the descriptors that the mounts are made from, until bubblewrap has started."""

    def __init__(self, workspace: Workspace, mounts: Iterable[str], *, network: bool) -> None:
        super().__init__()
        self._workspace = workspace
        self.descriptors: list[int] = []
        self.arguments = [*_base(), *_proc(), *([] if network else ["--unshare-net"])]
        self._sealed: list[str] = []
        try:
            self._mount_outside(mounts)
            self._mount_workspace()
        except BaseException:
            self.close()
            raise
        for folder in [*self._sealed, "/"]:
            self.arguments += ["--remount-ro", folder]
        self.arguments += ["--chdir", workspace.folder]

    def launcher(self, variables: dict[str, str]) -> list[str]:
        """The variables are set inside, where LD_PRELOAD cannot reach bubblewrap, and they travel
        in a file, where `ps` does not show them."""
        program, *arguments = self.arguments
        arguments += [word for pair in variables.items() for word in ("--setenv", *pair)]
        file = self.enter_context(open(os.memfd_create("arguments"), "w+b"))  # noqa: SIM115
        file.write(b"".join(os.fsencode(word) + b"\0" for word in arguments))
        file.seek(0)
        self.descriptors.append(file.fileno())
        return [program, "--args", str(file.fileno())]

    def _mount_outside(self, mounts: Iterable[str]) -> None:
        folder, visible = self._workspace.folder, {*installations.behind_path(), *mounts}
        if environment := installations.virtual_environment(folder):
            visible |= installations.behind_environment(environment)
            # It holds programs, so it can be read even by an actor that was granted only src/.
            self._environment = None if environment.is_symlink() else environment.name
        else:
            self._environment = None
        if self._workspace.access(".git"):
            visible |= installations.git_folder(folder)
        for place, packages in installations.package_caches().items():
            self.arguments += ["--ro-bind-try", packages, f"{HOME}/{place}"]
        visible = {path for path in visible if not within(path, folder)}
        self.arguments += _read_only(visible)
        for place in self._workspace.hidden_folders:
            shown = any(within(place, path) for path in [*visible, *installations.SYSTEM])
            if shown and not within(place, folder) and Path(place).is_dir():
                self._blank(place)

    def _boundaries(self) -> dict[str, Access]:
        """The places where access changes, and the folders that must not be renamed away."""
        workspace, folder = self._workspace, self._workspace.folder
        places = {".", *(g.path for g in workspace.grants), *workspace.guarded, *workspace.hidden}
        found = [relative(path, folder.rstrip("/")) for path in find_sensitive(folder)]
        plan = {path: workspace.access(path) for path in [*places, *found]}
        plan |= {path: Access.NONE for path in found if not _is_plain(Path(folder, path))}
        if self._environment and not workspace.access(self._environment) and workspace.grants:
            plan[self._environment] = Access.READ
        for path in [path for path in places if plan[path] != Access.WRITE]:
            for above in map(str, Path(path).parents):
                if workspace.access(above) == Access.WRITE:
                    plan[above] = Access.WRITE
        return plan

    def _mount_workspace(self) -> None:
        plan = self._boundaries()
        for path in sorted(plan, key=lambda path: Path(path).parts):
            around = next((plan[str(p)] for p in Path(path).parents if str(p) in plan), None)
            if plan[path] == Access.WRITE or plan[path] != around:
                self._mount(path, plan[path], around)

    def _mount(self, path: str, granted: Access, around: Access | None) -> None:
        target = str(Path(self._workspace.folder, path))
        # What is missing is made, or the command could not write it, or could make it itself.
        descriptor = self._open(path, create=Access.WRITE in (granted, around))
        if descriptor is None:
            return
        self.callback(os.close, descriptor)
        mode = os.fstat(descriptor).st_mode
        if not granted and stat.S_ISDIR(mode):
            self._blank(target)
        elif not granted:
            empty = os.open(os.devnull, os.O_RDONLY)
            self.callback(os.close, empty)
            self._bind("--ro-bind-data", empty, target)
        elif stat.S_ISDIR(mode) or stat.S_ISREG(mode):
            self._bind(
                "--bind-fd" if granted == Access.WRITE else "--ro-bind-fd", descriptor, target
            )

    def _open(self, path: str, *, create: bool) -> int | None:
        parent, _, name = path.rpartition("/")
        try:
            with self._workspace.open_folder(parent, create=create) as folder:
                if create and not os.access(name, os.F_OK, dir_fd=folder, follow_symlinks=False):
                    if "." in name[1:]:
                        os.close(os.open(name, os.O_CREAT | os.O_NOFOLLOW, 0o666, dir_fd=folder))
                    else:
                        os.mkdir(name, dir_fd=folder)
                descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
        except FileExistsError:
            return self._open(path, create=False)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None
        if stat.S_ISLNK(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            return None
        return descriptor

    def _bind(self, option: str, descriptor: int, target: str) -> None:
        if len(self.descriptors) > 2000:
            raise ToolError("The workspace has too many .env and .git entries for a sandbox.")
        self.descriptors.append(descriptor)
        self.arguments += [option, str(descriptor), target]

    def _blank(self, target: str) -> None:
        self.arguments += ["--tmpfs", target]
        self._sealed.append(target)


def sandbox_fault() -> str | None:
    """Why commands cannot be sandboxed here, and the fix."""
    own = "If you have a sandbox of your own, pass --no-sandbox."
    if sys.platform != "linux":
        return f"the sandbox needs Linux. Use the Docker Compose stack. {own}"
    if not shutil.which("bwrap"):
        return f"bubblewrap is not installed. Install the package bubblewrap. {own}"
    if (complaint := _try(_proc())) is None:
        return None
    return (
        f"bubblewrap fails here ({complaint}). It needs --bind-fd and user namespaces;"
        f" docs/tools.md says how to allow them in Docker and on Ubuntu. {own}"
    )


def _proc() -> tuple[str, ...]:
    """A container whose own /proc is masked cannot mount another. Commands then have none."""
    return ("--proc", "/proc") if _try(("--proc", "/proc")) is None else ()


@cache
def _try(options: tuple[str, ...]) -> str | None:
    """What bubblewrap says against the real arguments, if anything."""
    descriptor = os.open("/usr", os.O_PATH)
    probe = ["--unshare-net", "--ro-bind-fd", str(descriptor), "/tmp/probe", "true"]
    try:
        done = subprocess.run(
            [*_base(), *options, *probe],
            env={"PATH": "/usr/bin:/bin"},
            pass_fds=[descriptor],
            capture_output=True,
        )
    finally:
        os.close(descriptor)
    return done.stderr.decode(errors="replace").strip() if done.returncode else None
