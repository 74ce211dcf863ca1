"""Which embedded run each key names. Runs lie in many servers, so this is kept in files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agentd import environment
from agentd.changes.locks import locked
from agentd.text import digest


def file_name(home: Path, key: str) -> str:
    """A key belongs to a project, as the runs that `ls` lists do."""
    return digest(os.fsencode(home / key))


def _folder() -> Path:
    return environment.state_folder() / "keys"


@contextmanager
def exclusively() -> Iterator[None]:
    """No other process binds or releases a key meanwhile. Never await inside this."""
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(_folder() / "lock"):
        yield


def run_of(name: str) -> str | None:
    try:
        return (_folder() / name).readlink().name
    except FileNotFoundError:
        return None


def bind(name: str, run_id: str) -> None:
    """The file is a link, which no crash leaves half written."""
    draft = _folder() / "draft"
    draft.unlink(missing_ok=True)
    draft.symlink_to(f"../runs/{run_id}")
    draft.replace(_folder() / name)


def release(name: str, run_id: str) -> None:
    with exclusively():
        if run_of(name) == run_id:
            (_folder() / name).unlink()
