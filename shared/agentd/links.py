"""Seeing through symbolic links, for the loader and the tools alike."""

import os

from agentd.actors.grants import Grant, Grants


def locate(folder: str, path: str) -> str | None:
    """Where `path` really is, relative to the real `folder`, or None if it is not in it."""
    real = os.path.realpath(os.path.join(folder, path))  # noqa: PTH118 (pathlib is slow here)
    if real == folder:
        return "."
    prefix = folder.rstrip("/") + "/"
    return real[len(prefix) :] if real.startswith(prefix) else None


def follow_links(folder: str, grants: Grants) -> Grants:
    """Grants by their real paths, for the moment at which they are given."""
    real = [(grant, locate(folder, grant.path)) for grant in grants]
    for grant, path in real:
        if path is None:
            raise ValueError(f'"{grant.path}", which links to a place outside the workspace')
    return tuple(Grant(path, grant.mode) for grant, path in real if path)
