"""A private copy as the place in which calls work. It answers as a RunWorkspace does."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

from agentd.changes.calls import Mark
from agentd.changes.copies.git_state import git_files
from agentd.changes.copies.layout import lies_in, make_mount_point
from agentd.changes.copies.overlay import NeedsFullCopy
from agentd.changes.copies.record import WORKSPACE
from agentd.errors import AgentdError, ToolError
from agentd.protection.new_repositories import disarm
from agentd.protection.rules import Protections, Reason
from agentd.tools.copy_view import CopyProtections, CopyView
from agentd.tools.run_workspace import RunWorkspace, known_repositories


class CopyWorkspace:
    """Making one fills the copy's folder. Every method blocks, so call it from a thread."""

    def __init__(self, run: RunWorkspace, copy_id: str) -> None:
        self._run, self._copy = run, run.copies[copy_id]
        try:
            self._record = self._copy.ready()
            self._overlay = self._copy.overlay(self._record)
        except (AgentdError, OSError) as error:
            raise ToolError(f"The private copy could not be made: {error}") from None
        self._site = self._copy.site(self._record)
        self.calls, self.is_scratch = self._copy.calls, self._record.is_scratch

    @property
    def view(self) -> CopyView:
        copies, layout = self._run.copies, self._record.base
        folders = {holder: copies.folder_of(holder) for holder in set(layout.shared.values())}
        owners = {path: folders[holder] for path, holder in layout.shared.items()}
        for path in layout.caches:
            holder = owners.get(path.rpartition("/")[0])  # the user may have installed afresh
            if not holder or make_mount_point(holder, path):
                owners[path] = self._site.folder
        owners["."] = self._site.folder
        shown_to_git = cache(partial(git_files, layout.git, self._run.site, copies.home))
        return CopyView(self._run.site.folder, owners, self._overlay, shown_to_git)

    def protections(self, *, fresh: bool) -> Protections:
        """The copy's own, and within what it shares, those of the workspace."""
        own, layout = self._copy.protections(self._record), self._record.base
        result = CopyProtections(own.survey, own.run_grants, own.reasons, own.substitutes)
        result.caches = frozenset(layout.caches)
        outside = self._run.protections(fresh=fresh)
        shared = {path for path, holder in layout.shared.items() if holder == WORKSPACE}
        for path, reason in outside.reasons.items():
            if lies_in(path, shared):
                result.add(path, reason)
                if path in outside.substitutes:
                    result.substitutes[path] = outside.substitutes[path]
        for path in layout.shared:
            result.add(path, Reason.SHARED)
        return result

    @contextmanager
    def changing(self, period: int, notices: list[str], *, is_command: bool) -> Iterator[Mark]:
        """Nothing needs saving first, since the user's files stay as they are."""
        if self._overlay:  # a worker that has lost its lease may not have noticed yet
            self.calls.wait_until_ended()
        with self._copy.locked():
            if self._overlay and (self.calls.are_under_way() or not self._run.copies.can_mount()):
                raise NeedsFullCopy
            mark = self.calls.mark(is_command=is_command)
        try:
            yield mark
        finally:
            mark.remove()

    @contextmanager
    def disarming(self, protections: Protections, mark: Mark, notices: list[str]) -> Iterator[None]:
        known = known_repositories(protections)
        try:
            yield
        finally:
            disarm(self._site.folder, known, self._site.git, self._copy.place / "disarmed")


def files_of(run: RunWorkspace, copy_id: str | None) -> RunWorkspace | CopyWorkspace:
    return CopyWorkspace(run, copy_id) if copy_id else run
