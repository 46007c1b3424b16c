"""Moves a dataset's stored chunks between its file and the core."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from h5py import h5d, h5s

from fastchunk import _core
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import DecodeError
from fastchunk._plan.jobs import ChunkTable, Destination, Extents, OldBlob, Origin, Reading
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.file import FileAccess
from fastchunk._sources.hdf5.index import ChunkIndex, ContiguousIndex, has_no_index, read_stored
from fastchunk._storage.file_objects import BYTES_IN_BATCH, tables_from

_WRITTEN_PER_THREAD = 8 * 1024 * 1024


class StoredChunks:
    """This holds no handle, so it does not keep the dataset open. Each method is given one."""

    def __init__(self, encoding: Encoding, file: FileAccess, *, is_chunked: bool) -> None:
        self.encoding, self._file, self._is_chunked = encoding, file, is_chunked
        self._known_index: tuple[object, ChunkIndex | ContiguousIndex] | None = None
        self.shortcut: _core.Shortcut | None = None

    def read(self, dataset: h5d.DatasetID, reading: Reading, written: object) -> None:
        """`written` is a value that changes with every write through fastchunk."""
        file_version = self._file.version(dataset)
        generation = hash(written if self._file.is_writable else file_version)
        if len(wanted := reading.uncached(generation)) == 0:
            return
        if self._file.may_change:
            tables = self._fetched_by_hdf5(dataset, reading.targets, wanted)
        else:
            tables = self._located(dataset, file_version, reading.targets, wanted)
        for table in tables:
            table.generation = generation
            reading.decode(table)

    def _located(
        self, dataset: h5d.DatasetID, version: Any, targets: _core.Targets, wanted: Extents
    ) -> Iterator[ChunkTable]:
        known = self._known_index
        if is_new := known is None or known[0] != version:
            kind = ChunkIndex if self._is_chunked else ContiguousIndex
            known = self._known_index = version, kind(dataset, self.encoding)
        assert known is not None
        index, was_whole = known[1], known[1].whole
        extents = index.find(dataset, targets, len(wanted))
        if is_new or index.whole is not was_whole:
            self._renew_shortcut(dataset, version, index.whole)
        if extents is None:
            yield from self._fetched_by_hdf5(dataset, targets, wanted)
            return
        if len(wanted) < len(extents):
            extents = extents[wanted["chunk"]]
        if self._file.has_descriptor:
            yield ChunkTable([self._file.duplicate(dataset)], extents)
            return
        stream = self._file.file_object(dataset)
        if isinstance(index, ContiguousIndex):
            _require_size(stream, index.stop)  # The last piece is padded, which would hide this.
        yield from tables_from(stream, internals.lock, extents, padded=not self._is_chunked)

    def _renew_shortcut(
        self, dataset: h5d.DatasetID, version: Any, index: _core.FileIndex | None
    ) -> None:
        descriptor = self._file.descriptor(dataset) if self._file.has_descriptor else -1
        described = self.encoding.core, dataset.shape, self.encoding.dtype
        self.shortcut = _core.Shortcut(*described, hash(version), descriptor, index, version)

    def _fetched_by_hdf5(
        self, dataset: h5d.DatasetID, targets: _core.Targets, extents: Extents
    ) -> Iterator[ChunkTable]:
        if self._is_chunked and has_no_index(dataset):
            extents["blob"] = _core.ABSENT
            yield ChunkTable([], extents)
            return
        corners = (targets.chunks[extents["chunk"]] * self.encoding.chunk_shape).tolist()
        blobs: list[bytes | None] = []
        size = 0
        fetch = read_stored if self._is_chunked else self._read_piece
        for row, corner in enumerate(corners):
            mask, stored = fetch(dataset, corner)
            extents[row] = extents[row][0], len(blobs), 0, _core.WHOLE, mask
            blobs.append(stored)
            size += len(stored or b"")
            if size >= BYTES_IN_BATCH or row + 1 == len(corners):
                yield ChunkTable(blobs, extents[row + 1 - len(blobs) : row + 1])
                blobs, size = [], 0

    def _read_piece(self, dataset: h5d.DatasetID, corner: list[int]) -> tuple[int, bytes]:
        shape, space = self.encoding.chunk_shape, dataset.get_space()
        piece, room = np.zeros(shape, self.encoding.dtype), h5s.create_simple(shape)
        if shape:
            count = tuple(np.minimum(shape, np.subtract(space.shape, corner)).tolist())
            space.select_hyperslab(tuple(corner), count)
            room.select_hyperslab((0,) * len(shape), count)
        dataset.read(room, space, piece)
        return 0, piece.tobytes()

    def write(
        self,
        dataset: h5d.DatasetID,
        targets: _core.Targets,
        writing: _core.Writing,
        threads: int | None,
    ) -> None:
        """The core encodes a batch on every thread, and HDF5 then stores it."""
        corners = (targets.blobs * self.encoding.chunk_shape).tolist()
        needs_old = writing.needs_old
        is_new = has_no_index(dataset)
        per_thread = min(max(_WRITTEN_PER_THREAD // self.encoding.chunk_size, 2), 1024)
        count = per_thread * (threads or _core.describe()["threads"])
        for first in range(0, len(corners), count):
            blobs = range(first, min(first + count, len(corners)))
            keeps = any(needs_old[first : first + count])
            # Another thread's write must not come between the reading and the storing.
            with internals.lock if keeps else nullcontext():
                if keeps:
                    is_new = is_new and has_no_index(dataset)
                olds = [_old(dataset, n, corners[n], needs_old[n] and not is_new) for n in blobs]
                may_have_mask = not is_new and bool(self.encoding.steps)
                for blob, new in zip(blobs, writing.to_memory(olds), strict=True):
                    self._store(dataset, corners[blob], new, may_have_mask)

    def _store(
        self, dataset: h5d.DatasetID, corner: list[int], stored: Any, may_have_mask: bool
    ) -> None:
        """A chunk keeps its mask of skipped filters, because no write can change that safely.

        HDF5 remembers the old mask in memory, and leaves it on disk if the size stays the same.
        """
        with internals.lock:
            mask = read_stored(dataset, corner)[0] if may_have_mask else 0
            dataset.write_direct_chunk(
                tuple(corner), self._without_filters(stored, mask) if mask else stored, mask
            )

    def _without_filters(self, stored: Any, mask: int) -> Any:
        encoding, shape = self.encoding, self.encoding.chunk_shape
        values, whole = np.empty(shape, encoding.dtype), _core.Selection(..., shape)
        reading = Reading(encoding, whole.targets(encoding.core), Destination(values))
        reading.decode(ChunkTable([stored]))
        steps = [step for nth, step in enumerate(encoding.steps) if not mask >> nth & 1]
        rest = Encoding(shape, encoding.dtype, steps).core
        writing = _core.Writing(rest, whole.targets(rest), Origin(values, shape))
        return writing.to_memory([OldBlob(0)])[0]


def _old(dataset: h5d.DatasetID, blob: int, corner: list[int], is_needed: bool) -> OldBlob:
    mask, stored = read_stored(dataset, corner) if is_needed else (0, None)
    return OldBlob(blob, stored, mask)


def _require_size(stream: Any, least: int) -> None:
    with internals.lock:
        stream.seek(0, 2)
        if (size := stream.tell()) < least:
            raise DecodeError(f"the file ends at {size} bytes, before its data does")
