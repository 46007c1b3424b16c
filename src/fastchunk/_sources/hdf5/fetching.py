"""Fetches the stored chunks that the core cannot read from a dataset's file by itself."""

from collections.abc import Generator
from functools import partial
from itertools import accumulate, cycle
from typing import Any

import numpy as np
from h5py import h5d, h5s

from fastchunk import _core
from fastchunk._plan.batches import LARGEST_BATCH, batch_lengths
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import DecodeError
from fastchunk._plan.jobs import ChunkTable, Extents
from fastchunk._plan.queries import Indices
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.index import has_no_index, read_stored
from fastchunk._storage.file_objects import tables_from
from fastchunk._storage.remote_files import RemoteFile

Tables = Generator[ChunkTable, None, None]

# Filters seldom add more than this many bytes to an incompressible chunk.
_USUAL_OVERHEAD = 1024


def fetched_from_file_object(
    dataset: h5d.DatasetID, remote: RemoteFile | None, extents: Extents, *, is_chunked: bool
) -> Tables:
    stream = internals.file_object_of(dataset)
    # The last chunk of contiguous storage gets padded, which would hide a truncated file.
    if (padded := not is_chunked) and (size := dataset.get_storage_size()):
        _require_size(stream, dataset.get_offset() + size)
    if (is_absent := extents["blob"] == _core.ABSENT).any():
        yield ChunkTable([], extents[is_absent])
    if remote is None:
        yield from tables_from(stream, internals.lock, extents[~is_absent], padded=padded)
        return
    with remote.requests(holds_lock=internals.holds_lock()) as requests:
        yield from requests.tables(extents[~is_absent], padded=padded)


def fetched_by_hdf5(dataset: h5d.DatasetID, reading: _core.Reading, *, is_chunked: bool) -> Tables:
    encoding, extents = reading.encoding, reading.lacking()
    if is_chunked and has_no_index(dataset):
        extents["blob"] = _core.ABSENT
        yield ChunkTable([], extents)
        return
    size = encoding.chunk_size
    corners = reading.targets.chunks[extents["chunk"]] * np.array(encoding.chunk_shape, np.int64)
    lengths = batch_lengths(len(extents), size, reading.threads)
    # One batch is decoded while the next is fetched, so two buffers serve for all.
    room = min(max(lengths) * (size + _USUAL_OVERHEAD), LARGEST_BATCH) if is_chunked else 0
    rooms = cycle(np.empty(room, np.uint8) for _ in range(2))
    done = 0
    for end in accumulate(lengths):
        while done < end:
            rows, blobs = _batch(
                encoding, dataset, corners[done:end], extents[done:end], next(rooms)
            )
            done += len(rows)
            yield ChunkTable(blobs, rows)


def _batch(
    encoding: Encoding, dataset: h5d.DatasetID, corners: Indices, extents: Extents, room: Any
) -> tuple[Extents, list[Any]]:
    """Fetches as many of the chunks as fit in `room`, and always at least the first one.

    Contiguous storage gets no room.
    """
    blobs = [room]
    if is_chunked := bool(len(room)):
        with internals.lock:
            count = internals.library.fetch_chunks(dataset.id, corners, extents, room)
        extents = extents[:count]
    else:
        extents["blob"] = _core.ABSENT
    fetch = read_stored if is_chunked else partial(_read_contiguous, encoding)
    for row in np.flatnonzero(extents["blob"] == _core.ABSENT).tolist():
        mask, stored = fetch(dataset, corners[row].tolist())
        extents[row] = extents[row][0], len(blobs), 0, _core.WHOLE, mask
        blobs.append(stored)
    return extents, blobs


def _read_contiguous(
    encoding: Encoding, dataset: h5d.DatasetID, corner: list[int]
) -> tuple[int, bytes]:
    shape, space = encoding.chunk_shape, dataset.get_space()
    chunk, room = np.zeros(shape, encoding.dtype), h5s.create_simple(shape)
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
