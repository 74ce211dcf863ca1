"""One call of a built-in tool: what a worker or runner is asked, and what the tool is given."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct

from agentd.actors.blueprint import Setup
from agentd.actors.grants import WHOLE_WORKSPACE, Access, Grants, access, read_write
from agentd.actors.network import Network
from agentd.changes.calls import Mark
from agentd.changes.copies.record import BRANCH
from agentd.errors import ToolError
from agentd.links import locate
from agentd.tools.copy_workspace import CopyWorkspace, files_of
from agentd.tools.host import Host
from agentd.tools.run_workspace import RunWorkspace
from agentd.tools.workspace import Workspace

_PARTS_OF_A_GIT_FOLDER = {"HEAD", "objects", "refs", "commondir"}
NEEDS_THE_SANDBOX = "Only the sandbox can show a command a private copy at the workspace's path."


class WorkspaceCall(Struct, frozen=True, kw_only=True):
    """A call, with all that decides what it may touch."""

    tool: str
    input: dict[str, Any]
    run_id: str
    workspace: str
    files: Grants
    network: Network
    env: dict[str, str]
    setup: Setup
    seen: dict[str, str] = {}
    known_instructions: frozenset[str] | None = None  # by path; None if it is to be given none
    period: int = 0  # of the run; the workspace is saved before the first change in each
    copy: str | None = None  # the private copy in which it works
    as_step: bool = False  # a workflow's command: its standard output is a value


@dataclass
class CallContext:
    """Its methods block, so call them from a thread."""

    host: Host
    run: RunWorkspace
    call: WorkspaceCall
    notices: list[str] = field(default_factory=list)  # for the user
    _files: RunWorkspace | CopyWorkspace | None = None

    @property  # Python 3.11's cached_property would let only one call at a time fill its copy
    def files(self) -> RunWorkspace | CopyWorkspace:
        """Where the call works."""
        copy_id = self.call.copy or (BRANCH if self.call.setup.branch else None)
        self._files = self._files or files_of(self.run, copy_id)
        return self._files

    def workspace(self) -> Workspace:
        """The actor's files, as they are now."""
        return self._workspace(self.call.files, fresh=True)

    def workspace_for_a_command(self) -> Workspace:
        """In a scratch copy, a command may write wherever its actor may read."""
        if not isinstance(self.files, CopyWorkspace):
            return self.workspace()
        if self.host.unsandboxed:
            raise ToolError(NEEDS_THE_SANDBOX)
        grants = read_write(self.call.files) if self.files.is_scratch else self.call.files
        return self._workspace(grants, fresh=True)

    def workspace_for(self, path: str) -> Workspace:
        """The same for one path. An ordinary one needs no new survey."""
        real = "\0" not in path and locate(folder_of(self.host, self.call.workspace), path)
        spellings = [path, real] if real else [path]
        is_guarded = any(access(WHOLE_WORKSPACE, p) < Access.WRITE for p in spellings)
        is_for_git = bool(_PARTS_OF_A_GIT_FOLDER & {*path.split("/")})
        return self._workspace(self.call.files, fresh=is_guarded or is_for_git)

    def use_a_full_copy(self, *, start_over: bool = False) -> None:
        """In place of an overlay."""
        assert self.call.copy
        self.run.copies[self.call.copy].make_full(start_over=start_over)
        self._files = None

    def changing(self, *, is_command: bool = False) -> AbstractContextManager[Mark]:
        return self.files.changing(self.call.period, self.notices, is_command=is_command)

    def _workspace(self, grants: Grants, *, fresh: bool) -> Workspace:
        folder = folder_of(self.host, self.call.workspace)
        view = self.files.view if isinstance(self.files, CopyWorkspace) else None
        return Workspace(folder, grants, self.files.protections(fresh=fresh), view)


def folder_of(host: Host, workspace: str) -> str:
    folder = os.path.normpath(Path(host.root, workspace))
    if os.path.realpath(folder) != folder or not Path(folder).is_dir():
        raise ToolError(f"The workspace {folder} is missing, or has become a link.")
    return folder
