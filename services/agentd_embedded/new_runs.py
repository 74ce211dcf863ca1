"""Giving each new embedded run its folder, and with it a server."""

from pathlib import Path

from msgspec.structs import replace

from agentd.actors.ids import new_id
from agentd.actors.keys import RequestKey
from agentd_embedded import key_files
from agentd_embedded.run_folder import Origin, RunFolder
from agentd_embedded.server_folder import ServerFolder


class NewRuns:
    def __init__(self, home: Path, *, share_servers: bool) -> None:
        self._home, self._share_servers = home, share_servers
        self._servers: dict[tuple[Origin, bool], str] = {}

    def reserve(self, origin: Origin, key: RequestKey | None, *, uses_api: bool) -> str:
        """Gives the id of a new folder, or of the one that the key names."""
        if not key:
            return self._create(origin, uses_api=uses_api)
        name = key_files.file_name(self._home, key.name)
        with key_files.exclusively():
            run_id = key_files.run_of(name)
            if not run_id or run_id == key.replaces or not RunFolder(run_id).exists():
                keyed = replace(origin, key=name, replaces=key.replaces)
                run_id = self._create(keyed, uses_api=uses_api)
                key_files.bind(name, run_id)
        return run_id

    def _create(self, origin: Origin, *, uses_api: bool) -> str:
        """Runs share a server, and with it a worker, if they need the same of that worker."""
        if self._share_servers:
            needs = (replace(origin, key=None, replaces=None), uses_api)
            if needs not in self._servers:
                self._servers[needs] = ServerFolder.create_shared().name
            origin = replace(origin, server=self._servers[needs])
        folder = RunFolder(new_id("run"))
        folder.create(origin)
        return folder.run_id
