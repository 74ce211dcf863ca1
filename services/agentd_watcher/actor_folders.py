"""Deleting the folders under `actors/` that the mirror wrote for a run."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from agentd_watcher import jsonl

_CREATED = re.compile(rb'"type": ?"actor_create", ?"actor_id": ?"([a-z0-9-]+)"')


def delete_actor_folders(home: Path, run_id: str) -> None:
    """The run's events say which they are, also when Redis no longer does."""
    with suppress(FileNotFoundError):
        for actor_id in _CREATED.findall(jsonl.events_file(home, run_id).read_bytes()):
            shutil.rmtree(home / "actors" / actor_id.decode(), ignore_errors=True)
