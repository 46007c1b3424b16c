"""What is known about a dataset. It holds no HDF5 handle, so all handles can share it."""

from contextlib import closing, nullcontext
from functools import partial
from typing import Any

from h5py import h5d

from fastchunk import _core
from fastchunk._plan.encoding import Encoding, Shape, count_of
from fastchunk._plan.jobs import decode_each
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.copied import CopiedParts
from fastchunk._sources.hdf5.fetching import Tables, fetched_by_hdf5, fetched_from_file_object
from fastchunk._sources.hdf5.file import Hdf5File
from fastchunk._sources.hdf5.index import copy_index, has_been_written, stretches_of_contiguous
from fastchunk._sources.hdf5.layout import describe, encoding_of
from fastchunk._sources.hdf5.remote_twin import twin_of
from fastchunk._sources.hdf5.routing import Routing
from fastchunk._storage import kept

# HDF5's chunk cache has 1 MiB by default, or 8 MiB from HDF5 2 on. Our default cache has the size
# of the dataset's HDF5 cache, except that a size between these two is raised to 8 MiB.
_OLD_DEFAULT_CACHE, _DEFAULT_CACHE = 2**20, 8 * 2**20

# The unit of cost is one visit to an index entry during a walk of the whole index. When HDF5
# fetches a chunk, the lookup has a cost, and copying the stored bytes costs one more for every
# `_BYTES_PER_VISIT` bytes of the decoded chunk. A remote lookup waits for a request, whereas a walk
# sends its requests side by side. Each read that HDF5 fetches for also has a fixed overhead.
_LOOKUP_COST, _REMOTE_LOOKUP_COST, _BYTES_PER_VISIT, _LOOKUPS_PER_CALL = 50, 2000, 2048, 20


class StoredDataset:
    def __init__(self, dataset: h5d.DatasetID, file: Hdf5File, identity: object) -> None:
        self.file, self._identity = file, identity
        self.description, self.dtype = describe(dataset)
        self.routing = Routing(self.description, self.dtype, file)
        self.copied_parts = CopiedParts() if self.routing.is_virtual else None
        self.sound_chunks: set[Shape] = set()  # those that were found to be undamaged
        # This is true if HDF5 might merge new values into what a plugin makes of a damaged chunk.
        self.may_hide_damage = (
            file.is_writable and self.routing.needs_plugin and has_been_written(dataset)
        )
        self.array: _core.Array | None = None
        self._encoding: Encoding | None = None
        self._small_cache: _core.Cache | None = None
        self._spent_on_lookups = 0.0

    def encoding(self, dataset: h5d.DatasetID) -> Encoding:
        if self._encoding is None:
            self.file.require_known_driver(dataset)
            divided = self.file.may_change or not self.file.has_descriptor
            self._encoding = encoding_of(dataset, self.description, self.dtype, divided=divided)
        return self._encoding

    def default_cache(self) -> _core.Cache | None:
        if self.file.may_change or not (budget := self.description.cache_size):
            return None
        budget = max(budget, _DEFAULT_CACHE) if budget >= _OLD_DEFAULT_CACHE else budget
        make = partial(_core.Cache, min(budget, 2**62), self.routing.chunk_size, True)
        if budget > _DEFAULT_CACHE:  # A large cache goes with the last handle, as HDF5's does.
            return kept.get(_core.Cache, self._identity, make)
        cache = self._small_cache = self._small_cache or make()
        return cache

    def open(self, dataset: h5d.DatasetID) -> _core.Array:
        """Makes the core's array, for the version that the file has now."""
        file, version = self.file, None
        if file.has_descriptor and not file.may_change:
            with internals.lock:
                version = _core.version_of(descriptor := file.descriptor(dataset))
        # The file's number is a part of this, because a descriptor may pass to another file.
        generation = None if file.may_change else hash((file.number, version))
        array = _core.Array(self.encoding(dataset), self.description.shape or (), "C", generation)
        if version is not None:
            array.lies_in_file(descriptor, version)
        self.array = array
        return array

    def supply(self, dataset: h5d.DatasetID, reading: _core.Reading) -> None:
        index = reading.array.index or self._index_if_worthwhile(dataset, reading)
        if index is not None and reading.locate(index):
            return reading.run()
        with closing(self._fetched(dataset, reading, index)) as tables:
            return decode_each(reading, tables, len(reading.lacking()))

    def _index_if_worthwhile(
        self, dataset: h5d.DatasetID, reading: _core.Reading
    ) -> _core.FileIndex | None:
        """HDF5 looks up each chunk until those lookups have cost as much as a walk would."""
        description, encoding = self.description, reading.encoding
        if not self.routing.can_copy_index:
            return None
        if description.chunks:
            count, is_remote = len(reading.targets), self.file.remote is not None
            cost = _REMOTE_LOOKUP_COST if is_remote else _LOOKUP_COST
            self._spent_on_lookups += (count + _LOOKUPS_PER_CALL) * cost
            self._spent_on_lookups += count * encoding.chunk_size / _BYTES_PER_VISIT
            if self._spent_on_lookups < count_of(description.shape or (), description.chunks):
                return None
            self._spent_on_lookups = 0
        elif not self.file.has_descriptor:
            return None
        with self._safe_to_fetch_from(dataset, for_index=True) as walked:
            index = reading.array.index = copy_index(walked, description, encoding)
        return index

    def _fetched(
        self, dataset: h5d.DatasetID, reading: _core.Reading, index: _core.FileIndex | None
    ) -> Tables:
        is_chunked, remote = self.description.chunks is not None, self.file.remote
        if index is None and (is_chunked or self.file.may_change):
            with self._safe_to_fetch_from(dataset, for_index=False) as fetched:
                yield from fetched_by_hdf5(fetched, reading, is_chunked=is_chunked)
            return
        if index is None:
            extents = stretches_of_contiguous(dataset, reading)
        else:
            extents = index.find(reading.targets)[reading.lacking()["chunk"]]
        yield from fetched_from_file_object(dataset, remote, extents, is_chunked=is_chunked)

    def _safe_to_fetch_from(self, dataset: h5d.DatasetID, *, for_index: bool) -> Any:
        remote = self.file.remote
        return twin_of(dataset, remote, for_index=for_index) if remote else nullcontext(dataset)


def stored_behind(
    dataset: h5d.DatasetID, *, linger: bool = True, may_be_outdated: bool = False
) -> StoredDataset:
    """Returns what is known about the dataset, and asks HDF5 anew if its file may change."""
    identity = number, _ = internals.ask("identity", dataset)
    known = kept.find(StoredDataset, identity)
    if known is not None and (may_be_outdated or not known.file.may_change):
        return known
    file = kept.find(Hdf5File, number) or _new_file(dataset, number)
    stored = StoredDataset(dataset, file, identity)
    if known is not None:  # If another dataset has taken the address since, it is new and sound.
        stored.sound_chunks, stored.may_hide_damage = known.sound_chunks, known.may_hide_damage
    return kept.put(identity, stored, linger=linger)


def _new_file(dataset: h5d.DatasetID, number: int) -> Hdf5File:
    """Also lets go of the datasets of the file that had its descriptor before, and so is closed.

    In a loop over files, each dataset's cache can then reuse the memory of the one before.
    """
    file = kept.get(Hdf5File, number, partial(Hdf5File, dataset, number))
    kept.stop_lingering(
        lambda old: (
            type(old) is StoredDataset and old.file.hdf5_descriptor == file.hdf5_descriptor >= 0
        )
    )
    return file
