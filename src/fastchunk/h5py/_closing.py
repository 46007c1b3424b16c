"""Makes `File.close` wait for other threads' native reads, as it waits for h5py's own."""

import os
from _thread import LockType, allocate_lock, get_ident
from typing import Any

import h5py

from fastchunk._sources.hdf5 import h5py_internals as internals

# Each read that is under way holds a lock of its own. The values are its file's number and thread.
_reads: dict[LockType, tuple[Any, int]] = {}
os.register_at_fork(after_in_child=_reads.clear)


class ReadUnderWay:
    def __init__(self, file_number: Any) -> None:
        self._file_number, self._lock = file_number, allocate_lock()

    def __enter__(self) -> None:
        self._lock.acquire()
        _reads[self._lock] = self._file_number, get_ident()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
        _reads.pop(self._lock, None)


def wait_for_reads(file: h5py.File) -> None:
    """A read that is not waited for finds its file closed, and raises h5py's error for that.

    That is so if this thread holds h5py's lock, which the read may need in order to finish.
    """
    if not _reads or internals.holds_lock() or not file.id.valid:
        return
    for lock, (file_number, thread) in _reads.copy().items():
        if file_number == file.id.fileno and thread != get_ident():
            with lock:
                pass
