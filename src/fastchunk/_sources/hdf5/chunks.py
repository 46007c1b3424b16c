"""Brings a dataset's stored chunks from its file to the core."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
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
    Walk,
    has_no_index,
    read_stored,
)
from fastchunk._storage.collector import collector_paused
from fastchunk._storage.file_objects import tables_from
from fastchunk._storage.forks import imported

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

    def read(self, dataset: h5d.DatasetID, reading: Reading, written: object) -> None:
        """Fetches and decodes the chunks that `reading` needs.

        `written` must change with every write through fastchunk. In a writable file, that is what
        invalidates cached chunks.
        """
        file_version = self._file.version(dataset)
        generation = hash(written if self._file.is_writable else file_version)
        if len(wanted := reading.uncached(generation)) == 0:
            return
        if self._file.may_change:
            tables = self._fetched_by_hdf5(dataset, reading, wanted)
        else:
            tables = self._located(dataset, file_version, reading, wanted)
        reading.decode_each(tables, len(wanted), generation)

    def _located(
        self, dataset: h5d.DatasetID, version: Any, reading: Reading, wanted: Extents
    ) -> Iterator[ChunkTable]:
        known = self._known_index
        if is_new := known is None or known[0] != version:
            kind = ChunkIndex if self._is_chunked else ContiguousIndex
            known = self._known_index = version, kind(dataset, self.encoding)
        assert known is not None
        index, was_whole = known[1], known[1].whole
        with self._waiting_for_file():
            extents = index.find(dataset, reading.targets, len(wanted), self._remote_walk(dataset))
        if is_new or index.whole is not was_whole:
            self._renew_shortcut(dataset, version, index.whole)
        if extents is None:
            yield from self._fetched_by_hdf5(dataset, reading, wanted)
            return
        if len(wanted) < len(extents):
            extents = extents[wanted["chunk"]]
        if self._file.has_descriptor:
            yield ChunkTable([self._file.duplicate(dataset)], extents)
            return
        stream = self._file.file_object(dataset)
        if isinstance(index, ContiguousIndex):
            # The last chunk gets padded, which would hide a truncated file, so check the size.
            _require_size(stream, index.stop)
        yield from self._from_file_object(stream, extents)

    def _waiting_for_file(self) -> AbstractContextManager[None]:
        """Returns a context manager that pauses the garbage collector if the file is remote.

        Use it around any code that reads the file while holding h5py's lock.
        """
        return collector_paused() if self._file.remote else nullcontext()

    @contextmanager
    def _stream_locked(self) -> Iterator[None]:
        with self._waiting_for_file(), internals.lock:
            yield

    def _remote_walk(self, dataset: h5d.DatasetID) -> Walk | None:
        if (remote := self._file.remote) is None:
            return None
        walk_remotely = imported("fastchunk._sources.hdf5.remote_index").walk_remotely
        return partial(walk_remotely, remote, self._file.file_object(dataset))

    def _renew_shortcut(
        self, dataset: h5d.DatasetID, version: Any, index: _core.FileIndex | None
    ) -> None:
        descriptor = self._file.descriptor(dataset) if self._file.has_descriptor else -1
        described = self.encoding.core, dataset.shape, self.encoding.dtype
        self.shortcut = _core.Shortcut(*described, hash(version), descriptor, index, version)

    def _from_file_object(self, stream: Any, extents: Extents) -> Iterator[ChunkTable]:
        if (is_absent := extents["blob"] == _core.ABSENT).any():
            yield ChunkTable([], extents[is_absent])
        extents, padded = extents[~is_absent], not self._is_chunked
        if self._file.remote and not self._file.remote.fit_in_one_block(stream, extents):
            yield from self._file.remote.tables_from(stream, extents, padded=padded)
        else:
            yield from tables_from(stream, self._stream_locked, extents, padded=padded)

    def _fetched_by_hdf5(
        self, dataset: h5d.DatasetID, reading: Reading, extents: Extents
    ) -> Iterator[ChunkTable]:
        with self._waiting_for_file():
            is_empty = self._is_chunked and has_no_index(dataset)
        if is_empty:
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
                with self._waiting_for_file():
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
            extents = extents[: internals.fetch_chunks(dataset, corners, extents, room)]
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
