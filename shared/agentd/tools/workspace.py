"""One plan of what an actor may touch, which serves the file tools and the sandbox's mounts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentd.actors.grants import Access, Grant, Grants, access, is_secret, relative, within
from agentd.errors import ToolError
from agentd.links import locate

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Workspace:
    """Access goes by a file's real path. No grant reaches through a link, and none escapes one."""

    def __init__(
        self, folder: str, grants: Grants, *, guarded: list[str], hidden: list[str]
    ) -> None:
        self.folder = folder
        restrictions = (g for g in grants if g.access == Access.READ and g.path != ".")
        linked = [(g.path, locate(folder, g.path)) for g in restrictions]
        self.grants = grants + tuple(
            Grant(real, "read-only")
            for path, real in linked
            if real and real != path and access(grants, real)
        )
        self.guarded, self.hidden = self._inside(guarded), self._inside(hidden)
        self.hidden_folders = hidden

    def _inside(self, places: list[str]) -> list[str]:
        """Those of these real places that are in the workspace, or that it is in."""
        here = self.folder.rstrip("/")
        return [
            "." if within(here, place) else relative(place, here)
            for place in places
            if within(here, place) or within(place, here)
        ]

    def access(self, path: str) -> Access:
        if any(within(path, place) for place in self.hidden):
            return Access.NONE
        granted = access(self.grants, path)
        if granted == Access.WRITE and any(within(path, place) for place in self.guarded):
            return Access.READ
        return granted

    def leads_to_a_grant(self, folder: str) -> bool:
        return any(within(grant.path, folder) for grant in self.grants)

    def resolve(self, path: str) -> str:
        if "\0" in path:
            raise ToolError("A path cannot contain a NUL character.")
        if (real := locate(self.folder, path)) is None or path.startswith("~/"):
            raise ToolError(f"{path} is outside the workspace, or links to a place outside it.")
        return real

    def check(self, path: str, needed: Access) -> str:
        """The real path of a file that the actor may use so."""
        real = self.resolve(path)
        granted = self.access(real)
        name = Path(path).name
        if is_secret(name) and not any(Path(g.path).name in (name, real) for g in self.grants):
            raise ToolError(f"{path} is hidden: .env files need a grant that names them.")
        if granted >= needed:
            return real
        via = "" if real == os.path.normpath(path) else f" (really {real})"
        state = "read-only for you" if granted else "not among your files"
        raise ToolError(f"{path}{via} is {state}.")

    @contextmanager
    def open_folder(self, path: str, *, create: bool = False) -> Iterator[int]:
        """Follows no link, so one that is swapped in after `check` leads nowhere."""
        descriptor = os.open(self.folder, FOLDER)
        try:
            for name in path.split("/") if path not in ("", ".") else ():
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=descriptor)
                above, descriptor = descriptor, os.open(name, FOLDER, dir_fd=descriptor)
                os.close(above)
            yield descriptor
        finally:
            os.close(descriptor)
