"""The instructions and skills at the top of one workspace."""

import os
from pathlib import Path
from typing import Self

from msgspec import Struct

from agentd.actors.grants import rebase, relative
from agentd.changes.copies.record import BRANCH
from agentd.tools.copy_workspace import CopyWorkspace
from agentd.tools.project import instructions, skills
from agentd.tools.project.instructions import Instructions
from agentd.tools.project.skills import Skill
from agentd.tools.run_workspace import RunWorkspace
from agentd.tools.workspace import Workspace


class ProjectFiles(Struct, frozen=True):
    instructions: tuple[Instructions, ...] = ()
    skills: tuple[Skill, ...] = ()

    def within(self, workspace: Workspace) -> Self:
        """Those that an actor may read. An import goes with the file that has it."""
        readable = (
            file
            for file in self.instructions
            if all(map(workspace.access, (file.path, *file.imported_by)))
        )
        usable = (skill for skill in self.skills if workspace.access(skill.path))
        return type(self)(tuple(readable), tuple(usable))


def read_project_files(run: RunWorkspace, folder: str) -> ProjectFiles:
    """All that the run's root may read in a folder of its workspace. It blocks."""
    places = (*instructions.NAMES, *skills.FOLDERS)
    if not any(os.path.lexists(Path(folder, place)) for place in places):
        return ProjectFiles()  # with no need for a survey
    grants = rebase(run.site.grants, relative(folder, run.site.folder.rstrip("/")))
    workspace = Workspace(folder, grants, run.protections(fresh=False))
    found = instructions.instructions_in(workspace, ".")
    offered = skills.skills_in(workspace)
    if offered and run.copies.has(BRANCH):  # its copy lacks those that are untracked
        on_the_branch = Workspace(
            folder, grants, workspace.protections, CopyWorkspace(run, BRANCH).view
        )
        offered = [skill for skill in offered if on_the_branch.on_disk(skill.path).exists()]
    return ProjectFiles(tuple(found), tuple(offered))
