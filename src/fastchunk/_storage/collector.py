"""Pauses Python's collector of cycles while a thread waits for fsspec with h5py's lock held.

A collection runs on whichever thread is allocating, and freeing an h5py object takes h5py's lock.
If that thread were fsspec's, it and the holder of the lock would wait for each other for ever.
"""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: set[object] = set()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Enter this before taking the lock. A collector that the program turned off stays off."""
    if not (_pauses or gc.isenabled()):
        yield
        return
    pause = object()
    try:
        _pauses.add(pause)
        gc.disable()
        yield
    finally:
        _pauses.discard(pause)
        if not _pauses:
            gc.enable()
        elif gc.get_count()[0] > gc.get_threshold()[0]:
            # The pauses of several threads may overlap without end. This thread is not fsspec's.
            gc.collect(1)


def _resume_in_child() -> None:
    if _pauses:
        _pauses.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)
