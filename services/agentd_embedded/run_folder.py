"""An embedded run's folder: how it was started, and who works on it."""

import fcntl
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from agentd import environment
from agentd.actors.events import FORMAT
from agentd.changes.locks import try_lock
from agentd.errors import AgentdError


class Origin(msgspec.Struct, frozen=True):
    """How the run was started, so that it goes on alike from any folder."""

    root: str
    home: str
    unsandboxed: bool
    format: int


def _saved_work_home() -> Path:
    return environment.saved_work_folder(environment.home(), embedded=True)


class RunFolder:
    def __init__(self, run_id: str) -> None:
        self.run_id, self.path = run_id, environment.state_folder() / "runs" / run_id

    @classmethod
    def all_ids(cls) -> list[str]:
        folder = environment.state_folder() / "runs"
        return [path.name for path in folder.iterdir()] if folder.is_dir() else []

    @classmethod
    def delete_expired(cls, retention: float) -> None:
        from agentd.changes.saved_work import forget  # `ls` does without it

        expired = []
        for folder in map(cls, cls.all_ids()):
            with suppress(OSError):
                if (folder.path / "finished").stat().st_mtime < time.time() - retention:
                    shutil.rmtree(folder.path)
                    expired.append(folder.run_id)
        with suppress(OSError, AgentdError):
            forget(_saved_work_home(), expired)

    def save_after_a_crash(self) -> list[str] | None:
        """Saves what a process that died has changed. Gives the changed files, if it could."""
        from agentd.changes.saved_work import SavedWork

        saved = SavedWork(_saved_work_home(), self.run_id)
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
        if not self.exists():
            raise AgentdError(
                f"{self.run_id} is no longer in {self.path.parent}. Only its events are left."
            )
        stored = msgspec.json.decode((self.path / "run.json").read_bytes())
        if stored["format"] > FORMAT:
            raise AgentdError(
                f"{self.run_id} was stored by a newer agentd. Upgrade agentd to open it."
            )
        return msgspec.convert(stored, Origin)

    def mark_finished(self) -> None:
        """Its retention starts here."""
        with suppress(FileExistsError):
            (self.path / "finished").touch(exist_ok=False)

    def is_unfinished(self) -> bool:
        return not (self.path / "finished").exists() and self.exists()

    def is_worked_on(self) -> bool:
        with suppress(FileNotFoundError), (self.path / "run.lock").open("rb") as lock:
            return not try_lock(lock, fcntl.LOCK_SH)
        return False

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Makes this process the one that works on the run."""
        with (self.path / "run.lock").open("ab") as lock:
            deadline = time.monotonic() + 1  # a look by `is_worked_on` holds it for an instant
            while not try_lock(lock, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise AgentdError(
                        f"{self.run_id} is running already. `agentd watch {self.run_id}` shows it."
                    )
                time.sleep(0.01)
            yield
