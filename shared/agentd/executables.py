"""Finding the programs that agentd starts, so that none comes from where an actor can write."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path


def search_path(workspace: str) -> list[str]:
    """PATH, less its relative entries and the workspace's top, where any file could be run."""
    entries = (entry for entry in os.environ.get("PATH", "").split(":") if entry.startswith("/"))
    return [entry for entry in entries if os.path.realpath(entry) != workspace]


def find_program(name: str, workspace: str) -> str | None:
    return next(find_programs(name, workspace), None)


def find_programs(name: str, workspace: str) -> Iterator[str]:
    """The programs of that name on PATH that lie outside the workspace."""
    # An earlier run, in another workspace, may have written to a project's environment.
    for entry in sorted(search_path(workspace), key=_belongs_to_a_project):
        program = shutil.which(name, path=entry)
        if program and not is_inside(program, workspace):
            yield program


def _belongs_to_a_project(entry: str) -> bool:
    parent = Path(entry).parent
    return parent.name == "node_modules" or os.access(parent / "pyvenv.cfg", os.F_OK)


def is_inside(file: str, workspace: str) -> bool:
    """Whether an actor could replace it, or a folder on the way to it."""
    if workspace == "/":  # nothing lies outside, and the folders on PATH are read-only to actors
        return False
    path = Path(file)
    steps = (path, path.resolve(), *(parent.resolve() for parent in path.parents))
    return any(step.is_relative_to(workspace) for step in steps)
