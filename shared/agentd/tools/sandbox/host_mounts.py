"""What a sandbox sees outside the workspace: the system, and the programs that the user runs."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from agentd.actors.network import Endpoint, Network, is_listed
from agentd.executables import search_path
from agentd.protection.survey import survey

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
# Not all of /etc: a worker that runs as root could read its passwords and keys.
SYSTEM_FILES = (
    *("alternatives", "ca-certificates", "crypto-policies", "fonts", "group", "host.conf", "hosts"),
    *("ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "mime.types", "nsswitch.conf"),
    *("os-release", "passwd", "pki/ca-trust", "pki/tls/certs", "protocols", "resolv.conf"),
    *("services", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "terminfo", "timezone"),
    *("java*", "maven/m2.conf", "maven/logging", "perl", "python3*", "R"),
)
# The parts of an installation that programs need. Its other files may hold credentials.
_PARTS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg", "shims", "versions", "version")
_TOOL_HOMES = (
    "pkg",
    "src",
    "toolchains",
    "update-hashes",
    "settings.toml",
    "conf",
    "plugins",
    "installs",
    "pyenv.d",
)


@cache
def system_files() -> list[str]:
    return [str(path) for name in SYSTEM_FILES for path in sorted(Path("/etc").glob(name))]


def virtual_environment(workspace: str) -> Path | None:
    candidates = (Path(workspace, name) for name in (".venv", "venv", "env", ".env"))
    return next((path for path in candidates if (path / "pyvenv.cfg").is_file()), None)


def _parts(programs: Path, home: Path) -> Iterator[Path]:
    """The folder of programs, and the installation around it."""
    if home.is_relative_to(programs):
        return
    yield programs
    prefix = programs.parent
    if programs.name in ("bin", "sbin", "shims") and not home.is_relative_to(prefix):
        shared = () if prefix == home / ".local" else ("share",)  # that one holds the user's data
        yield from (prefix / part for part in (*_PARTS, *_TOOL_HOMES, *shared))
        if prefix.name == ".cargo":
            yield from (prefix.with_name(".rustup") / part for part in _TOOL_HOMES)


def _is_system(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in SYSTEM)


def _linked_to(link: Path) -> Iterator[Path]:
    """The folders that a link leads through."""
    for _ in range(8):
        if not link.is_symlink():
            return
        link = Path(os.path.normpath(link.parent / link.readlink()))
        yield link.parent


def _existing_parts(folders: set[Path]) -> set[str]:
    home = Path.home()
    parts = (part for folder in folders if not _is_system(folder) for part in _parts(folder, home))
    return {str(part) for part in parts if not _is_system(part) and os.access(part, os.R_OK)}


@cache
def behind_path(workspace: str) -> set[str]:
    entries = search_path(workspace)
    folders = {Path(entry) for entry in entries if os.access(entry, os.R_OK | os.X_OK)}
    for folder in [f for f in folders if f.is_dir() and (not _is_system(f) or "local" in f.parts)]:
        folders |= {
            to for entry in folder.iterdir() for to in _linked_to(entry) if to.name == "bin"
        }
    return _existing_parts(folders)


def behind_environment(environment: Path) -> set[str]:
    """The Python that a virtual environment was made from.

    An actor may be able to change the link, so it must lead to a real installation of Python.
    """
    folders = set(_linked_to(environment / "bin/python"))
    return _existing_parts({f for f in folders if any(f.parent.glob("lib/python3*/os.py"))})


def package_caches(workspace: str, network: Network) -> dict[str, str]:
    """Downloaded packages that a program on PATH looks for, by their place in its home."""
    cargo = Path.home() / ".cargo"
    if str(cargo / "bin") not in search_path(workspace):
        return {}
    # They are read-only, so cargo could not download from a listed registry into its folders.
    registries = (
        folder
        for folder in cargo.glob("registry/*/*")
        if not is_listed(network, Endpoint(folder.name.rpartition("-")[0], 443))
    )
    caches = [*registries, *cargo.glob("git/*/*")]
    return {f".cargo/{folder.relative_to(cargo)}": str(folder) for folder in caches}


def entries_of_git_folders(folders: Iterable[str]) -> Iterator[Path]:
    """What lies at the top of each git folder in those that are one, or have one as `.git`."""
    for folder in map(Path, folders):
        for candidate in (folder, folder / ".git"):
            if (candidate / "HEAD").is_file():
                found = survey(str(candidate))
                for path in found.git_folders:
                    listing = found.listings[path]
                    yield from (
                        candidate / path / name for name in (*listing.files, *listing.folders)
                    )


def git_folder(workspace: str) -> set[str]:
    """The repository of a worktree or a submodule, which lies outside it.

    An actor may have written `.git`, so the repository has to name the workspace in turn.
    """
    with suppress(OSError, ValueError):
        pointer = Path(workspace, ".git")
        text = pointer.read_text() if pointer.is_file() else ""
        own = (workspace / Path(text.removeprefix("gitdir:").strip())).resolve()
        if own.is_relative_to(workspace):
            return set()
        if (own / "gitdir").exists() and (
            own / (own / "gitdir").read_text().strip()
        ).resolve() == pointer:
            return {str((own / (own / "commondir").read_text().strip()).resolve())}
        named = re.findall(r"^\s*worktree = (.+)", (own / "config").read_text(), re.MULTILINE)
        if any((own / path).resolve() == pointer.parent for path in named):
            return {str(own)}
    return set()
