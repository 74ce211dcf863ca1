"""Keeping the garbage collector off a large library, which it would go over again and again.

The process may be a user's, so nothing here changes what becomes of the user's own objects.
"""

import atexit
import gc
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000
# The finalizers in these packages only warn, or release what the system releases at exit anyway.
_NOTHING_TO_SAVE = {
    *("builtins", "io", "_io", "asyncio", "_asyncio", "subprocess"),
    *("aiohttp", "anthropic", "anthropic_in_part", "redis", "uvloop"),
}


@contextmanager
def without_collections() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()  # these two move what was imported to the oldest generation, unexamined
            gc.unfreeze()
        if was_enabled:
            gc.enable()


@contextmanager
def with_fewer_collections() -> Iterator[None]:
    """A thousand open calls would otherwise set off full collections, each over all of the SDK."""
    before = gc.get_threshold()
    if not 0 < before[0] < _ALLOCATIONS_BETWEEN_COLLECTIONS:
        yield
        return
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


@cache
def exit_quickly_if_safe() -> None:
    """At exit, Python takes the SDK's classes apart for almost as long as it took to make them."""
    atexit.register(_skip_last_collections)


def _skip_last_collections() -> None:
    """They also flush files and call `__del__`, so they stay if that could matter."""
    objects = gc.get_objects()
    standard = [getattr(stream, "buffer", None) for stream in (sys.__stdout__, sys.__stderr__)]
    buffered = (io.BufferedWriter, io.BufferedRandom)
    files = (each for each in objects if type(each) in buffered and each not in standard)
    finalized = (kind for kind in set(map(type, objects)) if hasattr(kind, "__del__"))
    packages = {kind.__module__.partition(".")[0] for kind in finalized}
    if packages <= _NOTHING_TO_SAVE and all(file.closed for file in files):
        gc.freeze()
