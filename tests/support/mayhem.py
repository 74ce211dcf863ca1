"""A cluster with a replica, and the faults that can be done to it and to its model."""

import os
import signal
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace

from support.forked import ForkedService
from support.model import Error
from support.stack import soon

WORKERS = 3
LONGER_THAN_A_LEASE = 6.5  # seconds
API_FAULTS = (
    Error(500),
    Error(529),
    Error(429, retry_after=0.1),
    Error(502, "<html>Bad gateway</html>"),
    "error",
    "drop",
)


def _signal(pid, number):
    with suppress(ProcessLookupError):
        os.kill(pid, number)


class Mayhem:
    """Each method in FAULTS does one fault. Those that last overlap with the next."""

    FAULTS = (
        "kill_worker",
        "kill_watcher",
        "suspend_worker",
        "suspend_everything",
        "restart_redis",
        "flush_scripts",
        "cut_connections",
        "promote_lagging_replica",
        "drop_streams",
        "mix_api_faults",
    )

    def __init__(self, folder, redis, replica, dice):
        self._folder, self._redis, self._replica, self._dice = folder, redis, replica, dice
        self._api_faults, self._sleepers = deque(), {}
        self._watcher = ForkedService(folder, "watcher")
        self._workers = [self._new_worker() for _ in range(WORKERS)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for timer in self._sleepers.values():
            timer.cancel()
        for process in self._services:
            process.kill()

    @property
    def _services(self):
        return [self._watcher, *self._workers]

    async def until(self, condition):
        """Looks after the services meanwhile. Two minutes without it count as a hang."""

        def check():
            for service in self._services:
                service.supervise()
            return condition()

        await soon(check, 120)

    def spoil(self, said):
        """What the model does in place of saying that, if an API fault is due."""
        fault = self._api_faults.popleft() if self._api_faults else None
        return replace(said, breaks=fault) if isinstance(fault, str) else fault or said

    def _new_worker(self):
        return ForkedService(self._folder, "worker", "--concurrency", "4")

    def kill_worker(self):
        self._workers.pop(0).kill()  # the oldest, which is sure to be at work
        self._workers.append(self._new_worker())

    def kill_watcher(self):
        self._watcher.kill()
        self._watcher = ForkedService(self._folder, "watcher")

    def suspend_worker(self):
        """For long enough to lose its leases, unless another is asleep already."""
        pid = self._workers[-1].pid
        self._sleepers = {p: timer for p, timer in self._sleepers.items() if timer.is_alive()}
        _signal(pid, signal.SIGSTOP)
        seconds = 0.3 if self._sleepers else LONGER_THAN_A_LEASE
        self._sleepers[pid] = threading.Timer(seconds, _signal, (pid, signal.SIGCONT))
        self._sleepers[pid].start()

    def suspend_everything(self):
        """One time in twenty, for longer than every timeout of a request to Redis or of a lease."""
        pids = [self._redis.process.pid, *(process.pid for process in self._services)]
        for pid in pids:
            _signal(pid, signal.SIGSTOP)
        time.sleep(LONGER_THAN_A_LEASE if self._dice.random() < 0.05 else 0.1)
        for pid in self._dice.sample(pids, len(pids)):
            if pid not in self._sleepers or not self._sleepers[pid].is_alive():
                _signal(pid, signal.SIGCONT)

    def restart_redis(self):
        self._redis.kill()
        self._replica.kill()  # it would take a second to connect again
        self._redis.start()
        self._replica.attach()

    def flush_scripts(self):
        self._redis.client.script_flush()

    def cut_connections(self):
        self._redis.client.client_kill_filter(_type="normal")

    def promote_lagging_replica(self):
        self._replica.freeze()
        time.sleep(self._dice.uniform(0.02, 0.2))
        self._replica.promote()
        self._replica.attach()

    def drop_streams(self):
        self._api_faults += ["drop"] * self._dice.randint(1, 3)

    def mix_api_faults(self):
        self._api_faults += self._dice.choices(API_FAULTS, k=self._dice.randint(2, 4))
