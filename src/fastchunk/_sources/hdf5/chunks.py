"""Brings a dataset's stored chunks from its file to the core."""

from collections.abc import Generator
from contextlib import closing, nullcontext
from functools import partial
from itertools import accumulate, cycle
from typing import Any

import numpy as np
from h5py import h5d, h5s

from fastchunk import _core
from fastchunk._plan.batches import LARGEST_BATCH, batch_lengths
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import DecodeError
from fastchunk._plan.jobs import ChunkTable, Extents, Reading
from fastchunk._plan.queries import Indices
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.file import FileAccess
from fastchunk._sources.hdf5.index import (
    ChunkIndex,
    ContiguousIndex,
    has_no_index,
    read_stored,
    walk,
)
from fastchunk._sources.hdf5.remote_twin import twin_of
from fastchunk._storage.file_objects import tables_from

# Filters seldom add more than this many bytes to an incompressible chunk.
_USUAL_OVERHEAD = 1024


class StoredChunks:
    """Reads one dataset's stored chunks, and keeps its chunk index between reads.

    It holds no HDF5 handle, so it does not keep the dataset open. Each method takes a handle.
    """

    def __init__(self, encoding: Encoding, file: FileAccess, *, is_chunked: bool) -> None:
        self.encoding, self._file, self._is_chunked = encoding, file, is_chunked
        self._known_index: tuple[object, ChunkIndex | ContiguousIndex] | None = None
        self.shortcut: _core.Shortcut | None = None

    def read(self, dataset: h5d.DatasetID, reading: Reading) -> None:
        """Fetches and decodes the chunks that `reading` needs."""
        file = self._file
        version = file.version(dataset)
        generation = None if file.may_change else hash((file.number, version))
        if len(wanted := reading.uncached(generation)) == 0:
            return
        if file.may_change:
            tables = self._fetched_by_hdf5(dataset, reading, wanted)
        else:
            tables = self._located(dataset, version, reading, wanted)
        try:
            with closing(tables):
                reading.decode_each(tables, len(wanted), generation)
        except Exception:
            file.version(dataset)
            raise
        # This raises if the file has been closed. Its descriptor may then have been another file's.
        file.version(dataset)

    def forget_index(self) -> None:
        self._known_index = self.shortcut = None

    def _located(
        self, dataset: h5d.DatasetID, version: Any, reading: Reading, wanted: Extents
    ) -> Generator[ChunkTable]:
        known = self._known_index
        if is_new := known is None or known[0] != version:
            known = self._known_index = version, self._new_index(dataset)
        assert known is not None
        index, was_kept = known[1], known[1].kept
        extents = index.find(reading.targets, len(wanted), partial(self._copy_index, dataset))
        if is_new or index.kept is not was_kept:
            self._renew_shortcut(dataset, version, index.kept)
        if extents is None:
            with self._safe_to_fetch_from(dataset, for_index=False) as fetched:
                yield from self._fetched_by_hdf5(fetched, reading, wanted)
            return
        if len(wanted) < len(extents):
            extents = extents[wanted["chunk"]]
        if self._file.has_descriptor:
            yield ChunkTable([self._file.borrowed(dataset)], extents)
            return
        stream, remote = self._file.file_object(dataset), self._file.remote
        # The last chunk of contiguous storage gets padded, which would hide a truncated file.
        padded = isinstance(index, ContiguousIndex)
        if isinstance(index, ContiguousIndex):
            _require_size(stream, index.stop)
        if (is_absent := extents["blob"] == _core.ABSENT).any():
            yield ChunkTable([], extents[is_absent])
        if remote is None:
            yield from tables_from(stream, internals.lock, extents[~is_absent], padded=padded)
            return
        with remote.requests(holds_lock=internals.holds_lock()) as requests:
            yield from requests.tables(extents[~is_absent], padded=padded)

    def _new_index(self, dataset: h5d.DatasetID) -> ChunkIndex | ContiguousIndex:
        if self._is_chunked:
            return ChunkIndex(dataset, self.encoding, is_remote=self._file.remote is not None)
        return ContiguousIndex(dataset, self.encoding)

    def _copy_index(self, dataset: h5d.DatasetID) -> _core.FileIndex:
        with self._safe_to_fetch_from(dataset, for_index=True) as walked:
            return walk(walked, self.encoding)

    def _safe_to_fetch_from(self, dataset: h5d.DatasetID, *, for_index: bool) -> Any:
        remote = self._file.remote
        return twin_of(dataset, remote, for_index=for_index) if remote else nullcontext(dataset)

    def _renew_shortcut(
        self, dataset: h5d.DatasetID, version: Any, index: _core.KeptIndex | None
    ) -> None:
        descriptor = self._file.descriptor(dataset) if self._file.has_descriptor else -1
        generation = hash((self._file.number, version))
        described = self.encoding.core, dataset.shape, self.encoding.dtype
        self.shortcut = _core.Shortcut(*described, generation, descriptor, index, version)

    def _fetched_by_hdf5(
        self, dataset: h5d.DatasetID, reading: Reading, extents: Extents
    ) -> Generator[ChunkTable]:
        if self._is_chunked and has_no_index(dataset):
            extents["blob"] = _core.ABSENT
            yield ChunkTable([], extents)
            return
        size = self.encoding.chunk_size
        corners = reading.targets.chunks[extents["chunk"]] * np.array(
            self.encoding.chunk_shape, np.int64
        )
        lengths = batch_lengths(len(extents), size, reading.destination.threads)
        # One batch is decoded while the next is fetched, so two buffers serve for all.
        room = (
            min(max(lengths) * (size + _USUAL_OVERHEAD), LARGEST_BATCH) if self._is_chunked else 0
        )
        rooms = cycle(np.empty(room, np.uint8) for _ in range(2))
        done = 0
        for end in accumulate(lengths):
            while done < end:
                rows, blobs = self._batch(
                    dataset, corners[done:end], extents[done:end], next(rooms)
                )
                done += len(rows)
                yield ChunkTable(blobs, rows)

    def _batch(
        self, dataset: h5d.DatasetID, corners: Indices, extents: Extents, room: Any
    ) -> tuple[Extents, list[Any]]:
        """Fetches as many of the chunks as fit in `room`, and always at least the first one."""
        blobs = [room]
        if self._is_chunked:
            with internals.lock:
                count = internals.library.fetch_chunks(dataset.id, corners, extents, room)
            extents = extents[:count]
        else:
            extents["blob"] = _core.ABSENT
        fetch = read_stored if self._is_chunked else self._read_contiguous
        for row in np.flatnonzero(extents["blob"] == _core.ABSENT).tolist():
            mask, stored = fetch(dataset, corners[row].tolist())
            extents[row] = extents[row][0], len(blobs), 0, _core.WHOLE, mask
            blobs.append(stored)
        return extents, blobs

    def _read_contiguous(self, dataset: h5d.DatasetID, corner: list[int]) -> tuple[int, bytes]:
        shape, space = self.encoding.chunk_shape, dataset.get_space()
        chunk, room = np.zeros(shape, self.encoding.dtype), h5s.create_simple(shape)
        if shape:
            count = tuple(np.minimum(shape, np.subtract(space.shape, corner)).tolist())
            space.select_hyperslab(tuple(corner), count)
            room.select_hyperslab((0,) * len(shape), count)
        dataset.read(room, space, chunk)
        return 0, chunk.tobytes()


def _require_size(stream: Any, least: int) -> None:
    with internals.lock:
        stream.seek(0, 2)
        if (size := stream.tell()) < least:
            raise DecodeError(f"the file ends at {size} bytes, before its data does")
