"""An embedded run's folder: how it was started, and which Redis has it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from agentd import environment
from agentd.actors.events import FORMAT
from agentd.errors import AgentdError
from agentd_embedded.server_folder import ServerFolder


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """How the run was started, so that it goes on alike from any folder."""

    root: str
    home: str
    unsandboxed: bool
    format: int
    server: str | None = None  # the shared Redis that has it; with none, its own folder has one
    key: str | None = None  # the name of its file in key_files.py
    replaces: str | None = None  # the finished run that had that key before

    @property
    def has_lost_its_home(self) -> bool:
        """Whether writing its events would bring back a workspace that was deleted."""
        return Path(self.home).is_relative_to(self.root) and not Path(self.root).is_dir()


class _Header(msgspec.Struct):
    """What can be read from the origin of any format."""

    format: int


def saved_work_home() -> Path:
    return environment.saved_work_folder(environment.home(), embedded=True)


class RunFolder:
    def __init__(self, run_id: str) -> None:
        self.run_id, self.path = run_id, environment.state_folder() / "runs" / run_id

    @classmethod
    def all_ids(cls) -> list[str]:
        folder = environment.state_folder() / "runs"
        return [path.name for path in folder.iterdir()] if folder.is_dir() else []

    @classmethod
    def all_readable(cls) -> Iterator[tuple[Self, Origin]]:
        """A damaged folder is reported when its own run is opened, and affects no other."""
        for folder in map(cls, cls.all_ids()):
            with suppress(AgentdError):
                yield folder, folder.origin()

    def save_after_a_crash(self) -> list[str] | None:
        """Saves what a process that died has changed. Gives the changed files, if it could."""
        from agentd.changes.saved_work import SavedWork  # `ls` does without it

        saved = SavedWork(saved_work_home(), self.run_id)
        with suppress(OSError, AgentdError):  # `diff` tries again, and says what is wrong
            if (journal := saved.journal()) and journal.open_period is not None:
                return saved.stop_after_a_crash()
        return None

    def create(self, origin: Origin) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700)
        (self.path / "run.json").write_bytes(msgspec.json.encode(origin))

    def exists(self) -> bool:
        return (self.path / "run.json").exists()

    def origin(self) -> Origin:
        try:
            stored = (self.path / "run.json").read_bytes()
            if msgspec.json.decode(stored, type=_Header).format > FORMAT:
                raise AgentdError(
                    f"{self.run_id} was stored by a newer agentd. Upgrade agentd to open it."
                )
            return msgspec.json.decode(stored, type=Origin)
        except FileNotFoundError:
            raise AgentdError(
                f"{self.run_id} is no longer in {self.path.parent}. Only its events are left."
            ) from None
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise AgentdError(
                f"{self.run_id} cannot be opened, since {self.path} is damaged: {error}."
                " Restore that folder or delete it."
            ) from None

    def server(self) -> ServerFolder:
        name = self.origin().server
        return ServerFolder.shared(name) if name else ServerFolder(self.path)

    def mark_finished(self) -> None:
        """Its retention starts here."""
        with suppress(FileExistsError, FileNotFoundError):
            (self.path / "finished").touch(exist_ok=False)

    def finished_at(self) -> float | None:
        with suppress(OSError):
            return (self.path / "finished").stat().st_mtime
        return None

    def is_worked_on(self) -> bool:
        with suppress(AgentdError):
            return self.server().is_worked_on()
        return False
