"""Moves a data set's stored chunks between its file and the core."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from h5py import h5d, h5s

from fastchunk import _core
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import DecodeError
from fastchunk._plan.jobs import ChunkTable, Destination, Extents, OldBlob, Reading
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.file import FileAccess
from fastchunk._sources.hdf5.index import ChunkIndex, ContiguousIndex, has_no_index, read_stored
from fastchunk._storage.file_objects import BYTES_IN_BATCH, tables_from
from fastchunk._storage.generations import generation_of

_WRITTEN_PER_THREAD = 8 * 1024 * 1024


class StoredChunks:
    def __init__(
        self, dataset: h5d.DatasetID, shape: Shape, encoding: Encoding, file: FileAccess
    ) -> None:
        self._dataset, self._encoding, self._file = dataset, encoding, file
        self._subject = hash(dataset)
        self._is_chunked = dataset.get_create_plist().get_layout() == h5d.CHUNKED
        self._index = (
            ChunkIndex(dataset, shape, encoding, file)
            if self._is_chunked
            else ContiguousIndex(dataset, shape, encoding)
        )

    def read(self, reading: Reading) -> None:
        generation = generation_of(self._subject)
        self._file.require_open()
        if len(wanted := reading.uncached(generation)) == 0:
            return
        for table in self._tables(reading.targets, wanted):
            table.generation = generation
            reading.decode(table)

    def _tables(self, targets: _core.Targets, wanted: Extents) -> Iterator[ChunkTable]:
        file = self._file
        extents = None if file.is_writable else self._index.find(targets, len(wanted))
        if extents is None:
            yield from self._fetched_by_h5py(targets, wanted)
            return
        if len(wanted) < len(extents):
            extents = extents[wanted["chunk"]]
        if file.has_descriptor:
            yield ChunkTable([file.duplicate()], extents)
            return
        if not self._is_chunked:
            self._require_whole_file()
        yield from tables_from(
            file.file_object, internals.lock, extents, padded=not self._is_chunked
        )

    def _require_whole_file(self) -> None:
        """The last piece may reach beyond the data, but the data not beyond the file."""
        with internals.lock:
            self._file.file_object.seek(0, 2)
            size = self._file.file_object.tell()
            if size < (self._dataset.get_offset() or 0) + self._dataset.get_storage_size():
                raise DecodeError(f"the file ends at {size} bytes, before its data does")

    def _fetched_by_h5py(self, targets: _core.Targets, extents: Extents) -> Iterator[ChunkTable]:
        if self._is_chunked and has_no_index(self._dataset):
            extents["blob"] = _core.ABSENT
            yield ChunkTable([], extents)
            return
        corners = (targets.chunks[extents["chunk"]] * self._encoding.chunk_shape).tolist()
        blobs: list[bytes | None] = []
        size = 0
        fetch = partial(read_stored, self._dataset) if self._is_chunked else self._piece
        for row, corner in enumerate(corners):
            mask, stored = fetch(corner)
            extents[row] = extents[row][0], len(blobs), 0, _core.WHOLE, mask
            blobs.append(stored)
            size += len(stored or b"")
            if size >= BYTES_IN_BATCH or row + 1 == len(corners):
                yield ChunkTable(blobs, extents[row + 1 - len(blobs) : row + 1])
                blobs, size = [], 0

    def _piece(self, corner: list[int]) -> tuple[int, bytes]:
        shape, space = self._encoding.chunk_shape, self._dataset.get_space()
        piece, room = np.zeros(shape, self._encoding.dtype), h5s.create_simple(shape)
        if shape:
            count = tuple(np.minimum(shape, np.subtract(space.shape, corner)).tolist())
            space.select_hyperslab(tuple(corner), count)
            room.select_hyperslab((0,) * len(shape), count)
        self._dataset.read(room, space, piece)
        return 0, piece.tobytes()

    def write(self, targets: _core.Targets, writing: _core.Writing, threads: int | None) -> None:
        """The core encodes a batch on every thread, and HDF5 then stores it."""
        corners = (targets.blobs * self._encoding.chunk_shape).tolist()
        needs_old = writing.needs_old
        is_new = has_no_index(self._dataset)
        per_thread = min(max(_WRITTEN_PER_THREAD // self._encoding.chunk_size, 2), 1024)
        count = per_thread * (threads or _core.describe()["threads"])
        for first in range(0, len(corners), count):
            blobs = range(first, min(first + count, len(corners)))
            keeps = any(needs_old[first : first + count])
            # Another thread's write must not come between the reading and the storing.
            with internals.lock if keeps else nullcontext():
                if keeps:
                    is_new = is_new and has_no_index(self._dataset)
                olds = [self._old(n, corners[n], needs_old[n] and not is_new) for n in blobs]
                for blob, new in zip(blobs, writing.to_memory(olds), strict=True):
                    self._store(
                        corners[blob], new, may_exist=not is_new and bool(self._encoding.steps)
                    )

    def _old(self, blob: int, corner: list[int], is_needed: bool) -> OldBlob:
        mask, stored = read_stored(self._dataset, corner) if is_needed else (0, None)
        return OldBlob(blob, stored, mask)

    def _store(self, corner: list[int], stored: Any, *, may_exist: bool) -> None:
        """A direct write cannot change a chunk's mask of skipped filters: HDF5 keeps the old one
        in memory, and even on disk if the size stays. Such a chunk is written as values."""
        with internals.lock:
            if may_exist and read_stored(self._dataset, corner)[0] != 0:
                self._store_as_values(corner, stored)
            else:
                self._dataset.write_direct_chunk(tuple(corner), stored)

    def _store_as_values(self, corner: list[int], stored: Any) -> None:
        encoding, space = self._encoding, self._dataset.get_space()
        count = tuple(np.minimum(encoding.chunk_shape, np.subtract(space.shape, corner)).tolist())
        values = np.empty(count, encoding.dtype)
        targets = _core.Selection(..., count).targets(encoding.core)
        Reading(encoding, targets, Destination(values)).decode(ChunkTable([stored]))
        space.select_hyperslab(tuple(corner), count)
        self._dataset.write(h5s.create_simple(count), space, values)
