"""Makes `File.close` wait for other threads' native reads, as it waits for h5py's own."""

import time
from _thread import get_ident

import h5py

from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._storage.forks import at_fork

# For each read, this has the number of its file and its thread.
reads_under_way: dict[object, tuple[int, int]] = {}
at_fork(after_in_child=reads_under_way.clear)


def wait_for_reads(file: h5py.File) -> None:
    """A read that is not waited for finds its file closed, and raises h5py's error for that.

    That is so if this thread holds h5py's lock, which the read may need in order to finish.
    """
    if not reads_under_way or internals.holds_lock() or not file.id.valid:
        return
    for read, (number, thread) in reads_under_way.copy().items():
        if number == file.id.fileno[0] and thread != get_ident():
            while read in reads_under_way:
                time.sleep(0.001)
