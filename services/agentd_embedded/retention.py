"""Deleting embedded runs, with all that belongs to them but their events."""

import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from agentd.changes.saved_work import forget
from agentd.errors import AgentdError
from agentd_embedded import key_files
from agentd_embedded.run_folder import RunFolder, saved_work_home
from agentd_embedded.server_folder import ServerFolder
from agentd_watcher.behavior_files import forget_actors


def delete_expired(retention: float) -> None:
    oldest = time.time() - retention
    folders = map(RunFolder, RunFolder.all_ids())
    expired = [f for f in folders if (at := f.finished_at()) is not None and at < oldest]
    if expired:
        delete_runs(expired)


def delete_runs(folders: Collection[RunFolder]) -> None:
    """A shared server's folder goes with the last of its runs."""
    servers = set()
    for folder in folders:
        with suppress(AgentdError, OSError):
            origin = folder.origin()
            servers.add(origin.server)
            if origin.key:
                key_files.release(origin.key, folder.run_id)
            forget_actors(Path(origin.home), folder.run_id)
        shutil.rmtree(folder.path, ignore_errors=True)
    with suppress(OSError, AgentdError):
        forget(saved_work_home(), [folder.run_id for folder in folders])
    if any(servers):
        in_use = {origin.server for _, origin in RunFolder.all_readable()}
        for name in filter(None, servers - in_use):
            _delete_unless_running(ServerFolder.shared(name))


def _delete_unless_running(server: ServerFolder) -> None:
    with suppress(OSError):
        if lock := server.lock_server():
            with lock:
                shutil.rmtree(server.path)
