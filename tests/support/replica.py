"""A real replica of the tests' Redis, which can fall behind and then take its place."""

import shutil
import signal

from support.processes import RedisServer, eventually


class Replica:
    """With `required`, the primary has `min-replicas-to-write 1`."""

    def __init__(self, primary, tmp_path, *, required=False):
        self._primary, self._required = primary, required
        self._primary_data = tmp_path / "redis/appendonlydir"
        self._data = tmp_path / "replica/appendonlydir"

    def __enter__(self):
        self.attach()
        return self

    def __exit__(self, *_):
        self.kill()

    def attach(self):
        client = self._primary.client
        client.config_set("repl-diskless-sync-delay", 0)
        client.config_set("min-replicas-to-write", int(self._required))
        following = ("--replicaof", "127.0.0.1", str(self._primary.port))
        self._server = RedisServer(self._data.parent, *following)
        eventually(self._is_in_step)

    def _is_in_step(self):
        info = self._server.client.info()
        is_on_disk = not info["aof_rewrite_in_progress"] and not info["aof_rewrite_scheduled"]
        return info["master_link_status"] == "up" and is_on_disk

    def freeze(self):
        """It stays listed, and acknowledges nothing."""
        self._server.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._server.process.send_signal(signal.SIGCONT)

    def kill(self):
        self._server.kill()

    def promote(self):
        """The primary dies, and what the replica had stored is served at the primary's address."""
        self._primary.kill()
        self.kill()
        shutil.rmtree(self._primary_data)
        self._data.rename(self._primary_data)
        self._primary.start()
