"""The user's settings for all their repositories, without which `git status` would differ."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from agentd.executables import is_inside
from agentd.git import Git, GitError
from agentd.protection.git_config import Settings
from agentd.protection.repositories import Stamp, stamp_of


class UserSettings(NamedTuple):
    line_ends: Settings = ()
    ignore_rules: bytes = b""


def user_settings(git: Git) -> UserSettings:
    """`git` works in the workspace. Nothing is read that an actor could point at a secret."""
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    named = Path(os.environ.get("GIT_CONFIG_GLOBAL") or Path.home() / ".gitconfig")
    configs = (folder / "config", named)
    if any(is_inside(str(file), git.folder) for file in configs):
        return UserSettings()
    settings = dict(_read(git.program, configs, tuple(map(stamp_of, configs))))
    file, rules = Path("/", settings.pop("core.excludesfile", folder / "ignore")), b""
    if not is_inside(str(file), git.folder):
        with suppress(OSError):
            rules = file.read_bytes()
    return UserSettings(tuple(settings.items()), rules)


@lru_cache(maxsize=1)
def _read(program: str | None, configs: tuple[Path, ...], stamps: tuple[Stamp, ...]) -> Settings:
    git, wanted = Git(program, "/").with_user_settings(), r"^core\.(autocrlf|eol|excludesfile)$"
    with suppress(GitError):
        entries = git.names("config", "--path", "-z", "--get-regexp", wanted)
        return tuple(entry.partition("\n")[::2] for entry in entries)
    return ()
