"""Slow work whose result serves all the threads that wanted it before it began."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class SharedWork(Generic[T]):
    def __init__(self, work: Callable[[], T]) -> None:
        self._work, self._lock = work, threading.Lock()
        self._latest: tuple[float, T] | None = None  # with the time at which it was begun

    def result(self, since: float | None = None) -> T:
        """That of work which began after this call or, if given, after that `time.monotonic()`."""
        since = since or time.monotonic()
        if not self._serves(since):
            with self._lock:
                if not self._serves(since):
                    self._latest = (time.monotonic(), self._work())
        assert self._latest
        return self._latest[1]

    def _serves(self, since: float) -> bool:
        return self._latest is not None and self._latest[0] >= since
