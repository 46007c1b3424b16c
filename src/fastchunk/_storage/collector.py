"""Pauses the garbage collector while a thread holds h5py's lock and waits for fsspec.

A collection runs on whichever thread is allocating, and freeing an h5py object takes h5py's lock. A
collection on fsspec's thread could therefore deadlock with the thread that holds the lock.
"""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

from fastchunk import _core

_pauses: set[object] = set()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses the garbage collector within the block. Enter this before taking h5py's lock.

    If the program has disabled the collector, it stays disabled.
    """
    pause = object()
    try:
        _core.begin_pause(_pauses, pause)
        yield
    finally:
        _core.end_pause(_pauses, pause)
        if _pauses and gc.get_count()[0] > gc.get_threshold()[0]:
            # Collect here, because overlapping pauses could keep the collector off indefinitely.
            # That is safe, since this is not fsspec's thread.
            gc.collect(1)


def _resume_in_child() -> None:
    if _pauses:
        _pauses.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)
