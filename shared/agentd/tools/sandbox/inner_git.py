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


def user_config(workspace: Workspace, git: Git) -> bytes:
    """It has the user's name only for an actor that may commit."""
    identity = git_config.user_identity(git.at(workspace.folder)) if may_commit(workspace) else ()
    line_ends = user_settings(git).line_ends
    return git_config.render((("core.quotePath", "false"), *line_ends, *identity))


def ignore_rules(hidden_files: list[Path], git: Git) -> bytes:
    """The user's own, and those that keep git from hidden files, at which `git add -A` fails."""
    paths = (file.relative_to(top_of(file.parent) or file.parent) for file in hidden_files)
    rules = (re.sub(r"([\\*?\[ ])", r"\\\1", f"/{path}").replace("\n", "?") for path in paths)
    return user_settings(git).ignore_rules + os.fsencode("".join(f"\n{rule}" for rule in rules))
