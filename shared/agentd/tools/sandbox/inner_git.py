"""How git is set up inside the sandbox."""

import os
import re
from pathlib import Path

from agentd.actors.grants import Access
from agentd.git import Git
from agentd.protection import git_config
from agentd.protection.repositories import top_of
from agentd.protection.user_git_settings import user_settings
from agentd.tools.workspace import Workspace


def may_commit(workspace: Workspace) -> bool:
    granted = (grant for grant in workspace.grants if grant.access == Access.WRITE)
    return any(Path(grant.path).name == ".git" for grant in granted)


def files_in_home(workspace: Workspace, git: Git, hidden_files: list[Path]) -> dict[str, bytes]:
    users = user_settings(git)
    return {
        ".gitconfig": _config(workspace, git, users.line_ends),
        ".config/git/ignore": users.ignore_rules + _rules_for(hidden_files),
    }


def _config(workspace: Workspace, git: Git, line_ends: git_config.Settings) -> bytes:
    """It has the user's name only for an actor that may commit."""
    identity = git_config.user_identity(git.at(workspace.folder)) if may_commit(workspace) else ()
    return git_config.render((("core.quotePath", "false"), *line_ends, *identity))


def _rules_for(hidden_files: list[Path]) -> bytes:
    """Keeps git away from hidden files, at which `git add -A` would fail."""
    paths = (file.relative_to(top_of(file.parent) or file.parent) for file in hidden_files)
    rules = (re.sub(r"([\\*?\[ ])", r"\\\1", f"/{path}").replace("\n", "?") for path in paths)
    return os.fsencode("".join(f"\n{rule}" for rule in rules))
