"""The arguments that make bubblewrap show a command its actor's files and nothing more."""

import os
import shlex
import stat
import subprocess
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from agentd.actors.grants import Access, Grant, relative, within
from agentd.actors.network import Network
from agentd.errors import ToolError
from agentd.executables import find_program
from agentd.folders import remove
from agentd.protection import git_config
from agentd.protection.discovery import WATCHER_FOLDERS, Site
from agentd.protection.new_repositories import CONTROL_FILES
from agentd.protection.repositories import common_folder_of, git_folder_of
from agentd.tools.sandbox import host_mounts, inner_git
from agentd.tools.sandbox.overlay_mount import mounted_for
from agentd.tools.sandbox.plan import Mount, plan_mounts
from agentd.tools.workspace import Workspace

HOME = "/tmp/home"
_LARGEST_TMP = 4 * 1024**3
_MOST_MOUNTS = 2000  # bubblewrap takes 9,000 arguments
_MOVED = "Not run, since a folder with a hidden file was moved just then. Try again."
_ISOLATION = (
    *("--unshare-user", "--unshare-ipc", "--unshare-pid", "--unshare-uts", "--unshare-cgroup-try"),
    *("--cap-drop", "ALL", "--new-session", "--die-with-parent"),
)


@cache
def _base() -> tuple[str, ...]:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limited = ("--size", str(min(memory // 4, _LARGEST_TMP)), "--tmpfs")
    arguments = [*_ISOLATION, "--dev", "/dev", *limited, "/dev/shm", "--remount-ro", "/dev"]
    arguments += [*limited, "/tmp", "--dir", HOME]
    for path in map(Path, host_mounts.SYSTEM):
        if path.is_symlink():
            arguments += ["--symlink", str(path.readlink()), str(path)]
        elif path.exists():
            arguments += ["--ro-bind", str(path), str(path)]
    return (*arguments, *_read_only(host_mounts.system_files()))


def _read_only(paths: Iterable[str]) -> list[str]:
    outermost: list[str] = []
    for path in sorted(paths):
        if not any(within(path, above) for above in outermost):
            outermost.append(path)
    return [word for path in outermost for word in ("--ro-bind-try", path, path)]


class Sandbox(ExitStack):
    """Holds the descriptors that the mounts are made from, until the command has ended."""

    def __init__(self, program: str, site: Site, workspace: Workspace, *, network: Network) -> None:
        super().__init__()
        self._program, self._site, self._workspace = program, site, workspace
        self._network = network
        own_network = [] if network is True else ["--unshare-net"]
        self._arguments = [*_base(), *_proc(program), *own_network]
        self._sealed: list[str] = []
        self._repositories_outside: set[str] = set()
        self._hidden_files: list[Path] = []
        self._writable_files: dict[str, int] = {}
        self._secrets: dict[str, int] = {}
        self._folders_of_secrets: dict[str, int] = {}  # each with its inode
        self.descriptors: list[int] = []

    def launcher(self, mounts: Iterable[str], variables: dict[str, str]) -> list[str]:
        """The command line that comes before the program to run.

        The variables are set inside, where LD_PRELOAD cannot reach bubblewrap, and they travel in
        a file, where `ps` does not show them.
        """
        environment = host_mounts.virtual_environment(self._workspace.folder)
        self._mount_outside(mounts, environment)
        view = self._workspace.view
        for mount in plan_mounts(self._workspace, environment):
            # Nothing can be mounted over a substitute, and a copy's index has no secrets either.
            is_the_copys = view and Path(self._workspace.folder, mount.path) in view.git_files()
            if not (is_the_copys and mount.substitute is not None):
                self._mount(mount)
        self._set_up_git()
        for folder in [*self._sealed, "/"]:
            self._arguments += ["--remount-ro", folder]
        self._arguments += ["--chdir", self._workspace.folder]
        self._arguments += [word for pair in variables.items() for word in ("--setenv", *pair)]
        listed = self._in_memory(b"".join(os.fsencode(word) + b"\0" for word in self._arguments))
        self.descriptors.append(listed)
        program = [self._program]
        if view and view.overlay:
            program = mounted_for(self._program, view.overlay, self._site.folder)
            self.callback(remove, view.overlay.work_folder)
        return [*program, "--args", str(listed), *self._check_before_the_command()]

    def require_nothing_was_unmasked(self) -> None:
        """The kernel drops the mount over a file that is replaced, as editors do when they save."""
        if paths := [p for p, file in self._secrets.items() if not os.fstat(file).st_nlink]:
            raise ToolError(
                f"The command ran, but its output is withheld: {', '.join(paths)} was replaced"
                " meanwhile, and so was no longer hidden from it."
            )

    def replaced_files(self) -> list[str]:
        """The files, granted one by one, that somebody else replaced while they were mounted."""
        return [p for p, file in self._writable_files.items() if not os.fstat(file).st_nlink]

    def _mount_outside(self, mounts: Iterable[str], environment: Path | None) -> None:
        folder, site = self._workspace.folder, self._site
        repository = host_mounts.git_folder(folder) if self._workspace.access(".git") else set()
        asked = {*mounts, *repository}
        visible = asked | host_mounts.behind_path(site.folder)
        if environment:
            visible |= host_mounts.behind_environment(environment)
        for place, packages in host_mounts.package_caches(site.folder, self._network).items():
            self._arguments += ["--ro-bind-try", packages, f"{HOME}/{place}"]
        visible = {path for path in visible if not within(path, folder)}
        self._arguments += _read_only(visible)
        self._repositories_outside = asked & visible
        may_commit = Grant(".git", "read-write") in self._workspace.grants
        if repository and may_commit and not self._workspace.view:
            self._allow_commits(Path(folder))
        for entry in host_mounts.entries_of_git_folders(asked & visible):
            if entry.name in git_config.CONFIG_FILES:
                self._substitute(git_config.without_credentials(site.git, entry), str(entry))
            elif entry.name in git_config.SECRETS_OF_A_GIT_FOLDER:
                self._hide(str(entry), is_folder=entry.is_dir())
        for place in (*site.internal, *(f"{site.watcher_home}/{name}" for name in WATCHER_FOLDERS)):
            shown = any(within(place, path) for path in [*visible, *host_mounts.SYSTEM])
            if shown and not within(place, folder) and Path(place).is_dir():
                self._blank(place)

    def _allow_commits(self, top: Path) -> None:
        """For a worktree or a submodule, whose data lies outside the workspace."""
        own, common = git_folder_of(top), common_folder_of(top)
        for path in (own, *(common / name for name in ("objects", "refs", "logs"))):
            self._arguments += ["--bind-try", str(path), str(path)]
        for name in (*CONTROL_FILES, "gitdir", "modules"):
            self._arguments += ["--ro-bind-try", str(own / name), str(own / name)]

    def _mount(self, mount: Mount) -> None:
        target = str(Path(self._workspace.folder, mount.path))
        reason = self._workspace.judge(mount.path).reason
        holds_a_secret = reason is not None and reason.is_a_secret
        if (descriptor := self._open(mount.path, create=mount.create)) is None:
            # That it exists now says nothing, since it may have been moved away and back.
            is_a_link = os.path.islink(self._workspace.on_disk(mount.path))  # noqa: PTH114 (it never raises)
            if holds_a_secret and not is_a_link:
                raise ToolError(_MOVED)
            return
        self.callback(os.close, descriptor)
        mode = os.fstat(descriptor).st_mode
        is_a_config = mount.substitute is not None and Path(target).name in git_config.CONFIG_FILES
        # Nobody else can move or replace what lies in an overlay, so it can go by its path.
        in_overlay = self._workspace.when_mounted(mount.path)
        if not in_overlay and (
            holds_a_secret
            or (is_a_config and git_config.has_credentials(self._site.git, Path(target)))
        ):
            self._note_secret(mount.path, descriptor)
        if not mount.access:
            self._hide(target, is_folder=stat.S_ISDIR(mode))
        elif mount.substitute is not None:
            self._substitute(mount.substitute, target, stat.S_IMODE(mode))
        elif in_overlay:
            option = "--ro-bind" if mount.access == Access.READ else "--bind"
            self._arguments += [option, in_overlay, target]
        elif mount.access == Access.READ:
            self._bind("--ro-bind-fd", descriptor, target)
        else:
            self._bind("--bind-fd", descriptor, target)
            if stat.S_ISREG(mode):
                self._writable_files[mount.path] = descriptor

    def _note_secret(self, path: str, descriptor: int) -> None:
        if not self._workspace.is_as_surveyed(path, descriptor):
            raise ToolError(_MOVED)
        self._secrets[path] = descriptor
        parent, _, name = path.rpartition("/")
        if parent:
            with self._workspace.open_folder(parent) as folder:
                if not os.path.samestat(os.lstat(name, dir_fd=folder), os.fstat(descriptor)):
                    raise ToolError(_MOVED)
                self._folders_of_secrets[parent] = os.fstat(folder).st_ino

    def _hide(self, target: str, *, is_folder: bool) -> None:
        if is_folder:
            self._blank(target)
        else:
            # Devices cannot be opened in a read-only bind, so the file never looks empty.
            self._arguments += ["--ro-bind", os.devnull, target]
            self._hidden_files.append(Path(target))

    def _check_before_the_command(self) -> list[str]:
        """Mounts go by path, so they miss a secret whose folder another command moves just then."""
        if not self._folders_of_secrets:
            return []
        folders = shlex.join(self._folders_of_secrets)
        inodes = " ".join(map(str, self._folders_of_secrets.values()))
        check = f'[ "$(echo $(command -p stat -c %i -- {folders} 2>&1))" = "{inodes}" ]'
        return ["/bin/sh", "-c", f'{check} && exec "$@"; echo "{_MOVED}" >&2; exit 1', "sh"]

    def _set_up_git(self) -> None:
        settings = inner_git.files_in_home(self._workspace, self._site.git, self._hidden_files)
        for name, content in settings.items():
            self._bind("--file", self._in_memory(content), f"{HOME}/{name}")
        view, folder = self._workspace.view, self._workspace.folder
        for file, content in view.git_files().items() if view else ():
            is_shown = any(map(file.is_relative_to, self._repositories_outside)) or (
                file.is_relative_to(folder) and self._workspace.access(relative(str(file), folder))
            )
            if is_shown and file.exists():
                self._substitute(content, str(file))

    def _open(self, path: str, *, create: bool) -> int | None:
        name, workspace = path.rpartition("/")[2], self._workspace
        try:
            with (
                workspace.open_parent_to_write(path, create=True)
                if create
                else workspace.open_parent(path) as folder
            ):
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

    def _in_memory(self, content: bytes) -> int:
        file = self.enter_context(open(os.memfd_create("agentd"), "w+b"))  # noqa: SIM115 (self closes it)
        file.write(content)
        file.seek(0)
        return file.fileno()

    def _substitute(self, content: bytes, target: str, mode: int = 0o644) -> None:
        self._arguments += ["--perms", f"{mode:04o}"]
        self._bind("--ro-bind-data", self._in_memory(content), target)

    def _bind(self, option: str, descriptor: int, target: str) -> None:
        if len(self.descriptors) + len(self._hidden_files) > _MOST_MOUNTS:
            raise ToolError("The workspace has too many secrets and repositories for a sandbox.")
        self.descriptors.append(descriptor)
        self._arguments += [option, str(descriptor), target]

    def _blank(self, target: str) -> None:
        self._arguments += ["--tmpfs", target]
        self._sealed.append(target)


def sandbox_problem(workspace: str) -> str | None:
    """Why commands cannot be sandboxed here, and the fix."""
    own = "If you have a sandbox of your own, pass --no-sandbox."
    if sys.platform != "linux":
        return f"the sandbox needs Linux. Use the Docker Compose stack. {own}"
    if not (program := find_program("bwrap", workspace)):
        return f"bubblewrap is not installed. Install the package bubblewrap. {own}"
    if (complaint := _try(program, _proc(program))) is None:
        return None
    return (
        f"bubblewrap fails here ({complaint}). It needs --bind-fd and user namespaces;"
        f" docs/tools.md says how to allow them in Docker and on Ubuntu. {own}"
    )


def _proc(program: str) -> tuple[str, ...]:
    """A container whose own /proc is masked cannot mount another. Commands then have none."""
    return ("--proc", "/proc") if _try(program, ("--proc", "/proc")) is None else ()


@cache
def _try(program: str, options: tuple[str, ...]) -> str | None:
    """What bubblewrap says against the real arguments, if anything."""
    descriptor = os.open("/usr", os.O_PATH)
    probe = ["--unshare-net", "--ro-bind-fd", str(descriptor), "/tmp/probe", "true"]
    try:
        done = subprocess.run(
            [program, *_base(), *options, *probe],
            env={"PATH": "/usr/bin:/bin"},
            pass_fds=[descriptor],
            capture_output=True,
        )
    finally:
        os.close(descriptor)
    return done.stderr.decode(errors="replace").strip() if done.returncode else None
