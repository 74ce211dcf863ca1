"""One run's saved work: its journal and its marks, in a folder that all its workers share."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from msgspec.structs import asdict

from agentd.changes import periods
from agentd.changes.calls import Calls, Mark
from agentd.changes.content_store import ContentStore
from agentd.changes.copies.layers import Layers
from agentd.changes.journal import Journal, Origin
from agentd.changes.json_files import load_json, write_json
from agentd.changes.locks import locked
from agentd.changes.net import net_changes
from agentd.errors import AgentdError
from agentd.folders import remove
from agentd.git import Git
from agentd.protection.discovery import Site
from agentd.protection.new_repositories import KnownRepositories, disarm
from agentd.protection.repositories import Stamp, stamp_of
from agentd.text import digest


class SavedWork:
    """Every method blocks, so call it from a thread."""

    def __init__(self, home: Path, run_id: str) -> None:
        self.home, self.run_id = home, run_id
        self.folder = home / "runs" / run_id
        self.calls, self.copies_folder = Calls(self.folder / "calls"), self.folder / "copies"
        self._file = self.folder / "journal.json"
        self._loaded: tuple[Stamp, Journal | None] = (None, None)

    def journal(self) -> Journal | None:
        """The journal as it stands, for reading. It is None until the run has changed something."""
        if (stamp := stamp_of(self._file)) != self._loaded[0]:
            self._loaded = (stamp, load_json(self._file, Journal))
        return self._loaded[1]

    def begin_call(self, site: Site, period: int, *, is_command: bool) -> tuple[Mark, bool]:
        """Saves the workspace unless this period has, and gives whether it did. Marks the call."""
        if not (self.folder / "calls").exists():
            prepare(self.home)
            (self.folder / "calls").mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(self.folder / "lock"):
            known = self.journal()
            is_due = not known or known.open_period is None or known.open_period < period
            if is_due:
                self._open(site, period)
            return self.calls.mark(is_command=is_command), is_due

    def _open(self, site: Site, period: int) -> None:
        first = Journal(**asdict(self.origin_of(site)))
        journal = load_json(self._file, Journal) or first
        if journal.open_period is not None and self.calls.are_under_way():
            journal.open_period = period  # one worker crashed, and the others never stopped
        else:
            with self.store(journal, site.git) as store:
                if journal.open_period is not None:
                    self._close(site, journal, store, crashed=True)
                periods.open_period(site, journal, store, period)
        write_json(self._file, journal)

    def stop(self, site: Site, period: int | None = None) -> list[str] | None:
        """Saves what that period has changed, or with None whatever a crash has left open.

        Gives all the files that the run has changed so far, or None if it never began to.
        """
        if not self._file.exists():
            return None
        self.calls.wait_until_ended()
        with locked(self.folder / "lock"):
            journal = load_json(self._file, Journal)
            assert journal
            if journal.workspace != site.folder:  # a runner has it under another name
                site = self.site_of(journal)
            with self.store(journal, site.git) as store:
                opened = journal.open_period
                if opened is not None and (period is None or opened <= period):
                    self._close(site, journal, store, crashed=opened != period)
                    write_json(self._file, journal)
                changes = net_changes(journal.periods, store).changes
        return [path for path, change in changes.items() if change.concerns_a_file]

    def stop_after_a_crash(self) -> list[str] | None:
        """As `stop`, for a process that does not work on the run."""
        journal = self.journal()
        return self.stop(self.site_of(journal)) if journal else None

    def as_of_now(self) -> Journal | None:
        """The journal of a run that is under way, as it would be if the run stopped now."""
        journal = load_json(self._file, Journal)
        if journal and journal.open_period is not None:
            site = self.site_of(journal)
            with self.store(journal, site.git) as store:
                periods.close_period(site, journal, store)
        return journal

    def origin_of(self, site: Site) -> Origin:
        return Origin(site.folder, str(self.home), site.grants, digest(os.fsencode(site.folder)))

    def origin_of_copies(self) -> Origin | None:
        """None until the run has taken a private copy."""
        return load_json(self.copies_folder / "origin.json", Origin)

    def site_of(self, origin: Origin) -> Site:
        """Enough to close a period, whose protections the journal has."""
        folder = origin.workspace_seen_from(self.home)
        if not Path(folder).is_dir():
            raise AgentdError(f"The run's workspace, {folder}, is not on this machine.")
        return Site(folder, origin.grants, Git.outside(folder), str(self.home), (), ())

    def _close(self, site: Site, journal: Journal, store: ContentStore, *, crashed: bool) -> None:
        idle_since_ns = self.calls.idle_since_ns() if crashed else None
        for known in self.calls.clear_crashed():
            self.disarm(site, known)
        periods.close_period(site, journal, store, idle_since_ns)

    def store(self, origin: Origin, git: Git) -> AbstractContextManager[ContentStore]:
        workspace = origin.workspace_seen_from(self.home)
        return ContentStore.open(self.path_of_store(origin.store), workspace, git, self.run_id)

    def path_of_store(self, name: str) -> Path:
        return self.home / "stores" / name

    def disarm(self, site: Site, known: KnownRepositories) -> str | None:
        """Makes a command's new repositories harmless. Gives a notice if any needed that."""
        keep_in = self.folder / "disarmed" / str(time.time_ns())
        if not (taken := disarm(site.folder, known, site.git, keep_in)):
            return None
        return f"Taken from a new repository, and kept in {keep_in}: {', '.join(taken)}"

    def commands_ended(self) -> int:
        """Grows with each command that ends, after which the workspace needs a new survey."""
        with suppress(FileNotFoundError):
            return (self.folder / "commands").stat().st_size
        return 0

    def count_command(self) -> None:
        with (self.folder / "commands").open("ab") as tally:
            tally.write(b".")


def prepare(home: Path) -> None:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.chmod(0o700)  # a sandbox may have made it, to mount over it
    (home / ".gitignore").write_text("*\n")


def forget(home: Path, run_ids: Iterable[str]) -> None:
    """Deletes the saved work of these runs."""
    by_store: defaultdict[Path, set[str]] = defaultdict(set)
    for saved in (SavedWork(home, run_id) for run_id in run_ids):
        for load in (saved.journal, saved.origin_of_copies):
            with suppress(AgentdError):
                if origin := load():
                    by_store[saved.path_of_store(origin.store)].add(saved.run_id)
        with suppress(OSError):
            remove(saved.folder)
    for path, runs in by_store.items():
        git = Git.outside(str(Path.cwd().resolve()))
        with ContentStore.open(path, str(home), git, run_id="") as store:
            Layers(path).remove_unclaimed(spare=0)
            store.forget(runs)
