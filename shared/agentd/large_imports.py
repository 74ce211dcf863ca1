"""Importing a large library without the garbage collector going over it again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collections() -> Iterator[None]:
    """The collector is left as it was found, since the process may be a user's."""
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
