"""Embedded mode, seen from outside the process that works on a run."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from agentd import environment
from agentd.actors.events import Event
from agentd.errors import AgentdError
from agentd_cli.modes import Reader, Target
from agentd_cli.output import tell
from agentd_cli.run_folder import RunFolder
from agentd_watcher import jsonl

if TYPE_CHECKING:
    from agentd.client import Client


class Embedded:
    embedded = True

    def __init__(self) -> None:
        self._home = environment.home()

    def _files(self) -> list[Path]:
        return list((self._home / "events").glob("*.jsonl"))

    async def runs(self) -> list[list[Event]]:
        found = []
        for file in self._files():
            try:
                found.append(jsonl.first_and_last(file))
            except AgentdError as error:
                tell(str(error))  # one bad file does not hide the other runs
        return [ends for ends in found if ends]

    async def matches(self, prefix: str) -> list[Target]:
        stored = RunFolder.all_ids()
        unfinished = (f for f in map(RunFolder, stored) if f.is_unfinished())
        elsewhere = (jsonl.events_file(Path(f.origin().home), f.run_id) for f in unfinished)
        files = {*self._files(), *(file for file in elsewhere if file.exists())}
        run_ids = {*stored, *(file.stem for file in files)}
        if prefix in run_ids:
            return [Target(prefix)]
        child = re.compile(rb'"child_id": ?"(%s[^"]*)"' % prefix.encode())
        actors = [
            Target(file.stem, id.decode())
            for file in files
            for id in child.findall(file.read_bytes())
        ]
        return [Target(run) for run in sorted(run_ids) if run.startswith(prefix)] + actors

    def reader(self, run_id: str) -> Reader:
        file, folder = jsonl.events_file(self._home, run_id), RunFolder(run_id)
        if not file.exists() and folder.exists():
            file = jsonl.events_file(Path(folder.origin().home), run_id)
        tail = jsonl.Tail(file)

        async def read() -> list[Event]:
            return tail.read()

        return read

    def has_died(self, run_id: str) -> bool:
        return not RunFolder(run_id).is_alive()

    def is_stored(self, run_id: str) -> bool:
        return RunFolder(run_id).exists()

    @asynccontextmanager
    async def client(self, run_id: str) -> "AsyncIterator[Client]":
        """On the live run's Redis, or else on one that is started for the moment."""
        from agentd.client import Client
        from agentd.store.connection import Connection
        from agentd_cli.engine import stored_run

        folder = RunFolder(run_id)
        folder.origin()
        async with folder.server(or_join=True) as own:
            if own:
                async with stored_run(folder) as (redis, _):
                    yield Client(redis, attended=False)
            else:
                async with Connection.open(folder.url, patience=1) as redis:
                    yield Client(redis)
