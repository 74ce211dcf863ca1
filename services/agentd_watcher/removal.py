"""Deleting the files that a run has left: its events, its actors' folders and its saved work."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

from agentd import environment
from agentd.changes import saved_work
from agentd.errors import AgentdError
from agentd.store import removal
from agentd.store.connection import Connection
from agentd_watcher import jsonl
from agentd_watcher.behavior_files import forget_actors

log = logging.getLogger(__name__)
PAUSE = 1.0  # seconds between two looks at whether a run was removed


def delete_files(home: Path, saved_work_folder: Path, run_id: str) -> None:
    """The events go last, since they say which actors the run had."""
    saved_work.forget(saved_work_folder, [run_id])
    with suppress(AgentdError):  # a damaged file can still be deleted
        forget_actors(home, run_id)
    for file in jsonl.events_file(home, run_id).parent.glob(f"{run_id}.*"):
        file.unlink(missing_ok=True)


async def delete_files_of_removed_runs(redis: Connection, home: Path) -> None:
    """A watcher's duty, since `agentd rm` may be run where the watcher's folder is out of sight."""
    saved_work_folder = environment.saved_work_folder(home, embedded=False)
    while True:
        for run_id in await removal.removed_runs(redis):
            try:
                await asyncio.to_thread(delete_files, home, saved_work_folder, run_id)
            except (OSError, AgentdError) as error:
                log.warning("cannot delete the files of %s yet: %s", run_id, error)
            else:
                await removal.mark_files_deleted(redis, run_id)
        await asyncio.sleep(PAUSE)
