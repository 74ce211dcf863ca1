"""Where a command's access changes within the workspace. Each such place is one mount."""

from pathlib import Path
from typing import NamedTuple

from agentd.actors.grants import Access
from agentd.protection.rules import Reason
from agentd.protection.survey import lineage
from agentd.tools.workspace import Workspace

# These do not follow from what a folder holds, so they could not be found again after a move.
_BOUND_TO_THEIR_PATH = (Reason.PROGRAMS, Reason.WATCHER, Reason.MCP_COMMAND, Reason.RUN_BY_GIT)


class Mount(NamedTuple):
    path: str
    access: Access
    substitute: bytes | None  # the content to show in place of the file's own
    create: bool  # if it is missing, since the command could otherwise not write it, or make it


def plan_mounts(workspace: Workspace, environment: Path | None) -> list[Mount]:
    """Outer mounts come first. `environment` is the workspace's virtual environment."""
    protected = workspace.protected()
    fixed = {".", *(grant.path for grant in workspace.grants)}
    fixed |= {path for path, reason in protected.items() if _must_stay(workspace, path, reason)}
    apart = workspace.paths_apart
    fixed |= {path for path in apart if workspace.access(path)}
    access = {path: workspace.access(path) for path in (*fixed, *protected)}
    # It holds programs, so it can be read even by an actor that was granted only src/.
    if environment and workspace.grants and not environment.is_symlink():
        access[environment.name] = workspace.access(environment.name) or Access.READ
    mounted = {path for path in fixed if access[path] == Access.WRITE}
    for path in fixed - mounted:  # a folder that is a mount cannot be renamed
        for above in list(lineage(path))[1:]:
            if workspace.access(above) == Access.WRITE:
                access[above] = Access.WRITE
                mounted.add(above)
    mounts = []
    for path in sorted(access, key=lambda path: Path(path).parts):
        around = next((access[p] for p in list(lineage(path))[1:] if p in access), None)
        substitute = workspace.substitute(path) if access[path] else None
        lies_apart = path in apart and access[path]
        if path in mounted or lies_apart or access[path] != around or substitute is not None:
            create = path in fixed - apart and Access.WRITE in (access[path], around)
            mounts.append(Mount(path, access[path], substitute, create))
    return mounts


def _must_stay(workspace: Workspace, path: str, reason: Reason) -> bool:
    if reason is Reason.INTERNAL:
        return path not in workspace.protections.survey.special
    is_in_a_git_folder = ".git" in path.split("/")
    return reason in _BOUND_TO_THEIR_PATH and not is_in_a_git_folder
