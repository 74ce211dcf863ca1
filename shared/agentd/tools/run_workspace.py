"""A run's workspace on this machine: saved before it is changed, and protected throughout."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from agentd import environment
from agentd.actors.blueprint import Setup
from agentd.actors.grants import Access
from agentd.changes.calls import Mark
from agentd.changes.copies.copies import Copies
from agentd.changes.periods import current_protections, survey_before_saving
from agentd.changes.saved_work import SavedWork
from agentd.errors import AgentdError, ToolError
from agentd.executables import find_program
from agentd.git import Git
from agentd.protection.discovery import Site
from agentd.protection.new_repositories import CONTROL_FILES, KnownRepositories
from agentd.protection.rules import Protections, Reason
from agentd.protection.survey import inode_of, join
from agentd.shared_work import SharedWork
from agentd.tools.host import Host
from agentd.tools.sandbox.overlay_mount import can_mount_overlays

_NAMED_IN_A_NOTICE = 10


class RunWorkspace:
    """Every method blocks, so call it from a thread."""

    def __init__(self, host: Host, watcher_home: Path, run_id: str, setup: Setup) -> None:
        folder = str(Path(host.root, setup.workspace))
        saved_work = environment.saved_work_folder(watcher_home, embedded=host.embedded)
        holds_home = setup.default_files and Path(host.home).is_relative_to(folder)
        named_by_mcp = (Path(host.root, path).resolve() for path in setup.guarded)
        internal = (environment.state_folder(), environment.socket_folder(), saved_work)
        self.site = Site(
            folder=folder,
            grants=() if holds_home else setup.files,
            git=Git(find_program("git", host.root), folder),
            watcher_home=str(watcher_home),
            internal=tuple(map(str, internal)),
            mcp_files=tuple(str(path) for path in named_by_mcp if path.is_file()),
        )
        self.saved = SavedWork(saved_work, run_id)
        self.calls = self.saved.calls
        self.copies = Copies(self.saved, self.site, partial(_can_mount, host, saved_work))
        self._survey = SharedWork(lambda: current_protections(self.site, self.saved.journal()))
        self._last_change: tuple[object, float] = (None, 0)  # and when it was first seen

    def protections(self, *, fresh: bool) -> Protections:
        """Unless `fresh`, they are worked out again only after a command or a save."""
        journal = self.saved.journal()
        change = (
            self.saved.commands_ended(),
            journal and journal.latest and journal.latest.taken_ns,
        )
        if (last := self._last_change)[0] != change:
            last = self._last_change = (change, time.monotonic())
        return self._survey.result(since=None if fresh else last[1])

    def protected_paths(self) -> dict[str, Reason]:
        """All that is protected, or will be once the workspace is saved."""
        if not self.site.grants:
            return {}
        return survey_before_saving(self.site, self.saved.journal())[0].reasons

    @contextmanager
    def changing(self, period: int, notices: list[str], *, is_command: bool) -> Iterator[Mark]:
        """Saves the workspace if that is due, and marks the call for as long as it lasts."""
        try:
            mark, has_saved = self.saved.begin_call(self.site, period, is_command=is_command)
        except (AgentdError, OSError) as error:
            raise ToolError(
                f"Nothing was changed, because the workspace could not be saved first: {error}"
                + self._advice(error)
            ) from None
        try:
            notices += self._notices() if has_saved else []
            yield mark
        finally:
            mark.remove()

    def _advice(self, error: Exception) -> str:
        if not self.site.git.program:
            return ""
        return f" Check that {self.saved.home} can be written, and that its disk has room."

    def _notices(self) -> list[str]:
        journal, notices = self.saved.journal(), []
        for reason in (Reason.TOO_LARGE, Reason.UNREADABLE):
            pins = journal.pins.items() if journal else ()
            paths = sorted(path for path, pin in pins if pin.protection is reason)
            named = ", ".join(paths[:_NAMED_IN_A_NOTICE])
            if len(paths) > _NAMED_IN_A_NOTICE:
                named += f" and {len(paths) - _NAMED_IN_A_NOTICE} more"
            if paths:
                notices.append(f"Read-only to actors, since {reason.value}: {named}")
        return notices

    @contextmanager
    def disarming(self, protections: Protections, mark: Mark, notices: list[str]) -> Iterator[None]:
        """However the command ends, the repositories that it has made are made harmless."""
        known = known_repositories(protections)
        mark.note(known)
        try:
            yield
        finally:
            if notice := self.saved.disarm(self.site, known):
                notices.append(notice)
            self.saved.count_command()


def _can_mount(host: Host, storage: Path) -> bool:
    has_a_sandbox = not host.unsandboxed and not host.sandbox_problem
    return (
        has_a_sandbox
        and not environment.wants_full_copies()
        and can_mount_overlays(storage, host.root)
    )


def known_repositories(protections: Protections) -> KnownRepositories:
    found, read_only, writable = protections.survey, set(), {}
    for path in (*found.git_folders, *found.git_pointers):
        if (inode := inode_of(found.absolute(path))) is None:
            continue
        is_writable = protections.judge(path, protections.run_grants).access == Access.WRITE
        if is_writable and path in found.listings:
            writable[inode] = [
                name
                for name in CONTROL_FILES
                if name in found.listings[path] or _is_granted(protections, join(path, name))
            ]
        else:
            read_only.add(inode)
    closed = filter(None, (inode_of(found.absolute(path)) for path in found.closed))
    return KnownRepositories(frozenset(read_only), writable, frozenset(closed))


def _is_granted(protections: Protections, path: str) -> bool:
    return any(grant.path == path for grant in protections.run_grants)
