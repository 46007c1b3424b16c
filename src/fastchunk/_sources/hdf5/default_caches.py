"""Keeps the chunk cache that a read-only dataset has when the user has not asked for one."""

from functools import partial
from weakref import WeakSet

from fastchunk import _core
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.facts import Facts
from fastchunk._storage.identity import ByIdentity

# HDF5's chunk cache has 1 MiB by default, or 8 MiB from HDF5 2 on. Our default cache has the size
# of the dataset's HDF5 cache, except that a size between these two is raised to 8 MiB.
_OLD_DEFAULT_CACHE, _DEFAULT_CACHE = 2**20, 8 * 2**20

_caches: ByIdentity[_core.Cache] = ByIdentity()
# For each descriptor, HDF5's number for the file that had it last, and that file's datasets.
_files: dict[int, tuple[object, WeakSet[Facts]]] = {}


def default_cache_for(facts: Facts) -> _core.Cache | None:
    routing = facts.routing
    if routing.may_change or not routing.cache_size:
        return None
    budget = routing.cache_size
    budget = max(budget, _DEFAULT_CACHE) if budget >= _OLD_DEFAULT_CACHE else budget
    make = partial(_core.Cache, min(budget, 2**62), routing.chunk_size, is_default=True)
    cache = _caches.get(facts.identity, make)
    # Keep a small cache with the facts, so that it outlives a handle made for one call.
    if budget <= _DEFAULT_CACHE:
        facts.small_cache = cache
    return cache


def note_descriptor(facts: Facts, descriptor: int) -> None:
    """Records the descriptor of a dataset's file, and drops what is kept of its previous file.

    Two open files never have the same descriptor, so the previous file has been closed. In a loop
    over files, each dataset's cache can then reuse the memory of the one before.
    """
    with internals.lock:
        file_number, datasets = _files.get(descriptor) or (None, WeakSet())
        if file_number == facts.file_number:
            datasets.add(facts)
            return
        _files[descriptor] = facts.file_number, WeakSet([facts])
    for closed in datasets:
        if (cache := _caches.find(closed.identity)) is not None:
            cache.clear()
        if closed.stored is not None:
            closed.stored.forget_index()
