"""Finds where the chunks of a data set lie in its file."""

import math
import re

import h5py
import numpy as np
from h5py import h5d

from fastchunk import _core
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import UnsupportedChunk
from fastchunk._plan.jobs import Extents
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.file import FileAccess

# In the time that it takes to visit one entry of the index, h5py can do a fifth of a lookup, or
# copy what is stored for this many decoded bytes.
LOOKUP_COST = 5
BYTES_PER_VISIT = 16 * 1024
# HDF5's own search for one address visits entries this much faster than a walk in Python.
_SEARCH_SPEED = 20

HAS_CHUNK_ITER = hasattr(h5d.DatasetID, "chunk_iter")  # h5py leaves it out on an older HDF5

# Only the message tells an unwritten chunk from an error. It differs once the chunk is cached.
_UNWRITTEN = re.compile("storage is not allocated|chunk address isn't defined")
_BEYOND_ANY_FILE = 2**62


class ContiguousIndex:
    def __init__(self, dataset: h5d.DatasetID, shape: Shape, encoding: Encoding) -> None:
        self._dataset, self._encoding, self._shape = dataset, encoding, shape
        is_settled = encoding.chunk_shape == shape and dataset.get_storage_size() != 0
        self._whole = index_of_contiguous(dataset, shape) if is_settled else None

    def find(self, targets: _core.Targets, wanted: int) -> Extents:
        if self._whole is not None:
            return self._whole.find(targets)
        extents = targets.whole_blobs()
        if self._dataset.get_storage_size() == 0:
            extents["blob"] = _core.ABSENT
            return extents
        corners = targets.chunks * np.array(self._encoding.chunk_shape, np.int64)
        strides = [math.prod(self._shape[axis + 1 :]) for axis in range(len(self._shape))]
        extents["blob"], extents["size"] = 0, self._encoding.chunk_size
        extents["offset"] = corners @ np.array(strides, np.int64) * self._encoding.dtype.itemsize
        extents["offset"] += self._dataset.get_offset()
        return extents


class ChunkIndex:
    """The whole index is walked once the lookups of single chunks would have paid for that."""

    def __init__(
        self, dataset: h5d.DatasetID, shape: Shape, encoding: Encoding, file: FileAccess
    ) -> None:
        self._dataset, self._encoding, self._file = dataset, encoding, file
        grid = zip(shape, encoding.chunk_shape, strict=True)
        self._entries = math.prod(-(-n // length) for n, length in grid)
        self._has_addresses = can_walk(dataset, file)
        self._walked: _core.FileIndex | None = None
        self._spent = 0.0

    def find(self, targets: _core.Targets, wanted: int) -> Extents | None:
        """None if h5py had better fetch the `wanted` chunks that are not in the cache."""
        if self._walked is not None:
            return self._walked.find(targets)
        if not self._has_addresses:
            return None
        visits = self._encoding.chunk_size / BYTES_PER_VISIT
        cost = wanted * (LOOKUP_COST + visits)
        self._spent = cost if self._file.may_change else self._spent + cost
        if self._spent >= self._entries:
            walked = walk(self._dataset, self._encoding.chunk_shape)
            self._walked = None if self._file.may_change else walked
            return walked.find(targets)
        if not self._encoding.steps and self._entries / _SEARCH_SPEED < visits:
            return self._search(targets)
        return None

    def _search(self, targets: _core.Targets) -> Extents:
        corners = (targets.chunks * self._encoding.chunk_shape).tolist()
        chunks = [(self._dataset.get_chunk_info_by_coord(tuple(at)), at) for at in corners]
        found = [(*chunk[1:], *at) for chunk, at in chunks if chunk.byte_offset is not None]
        return index_of(found, self._encoding.chunk_shape).find(targets)


def can_walk(dataset: h5d.DatasetID, file: FileAccess) -> bool:
    """HDF5 reports wrong coordinates from an extensible array whose unlimited axis is not the
    first, and some versions leave the user block out of addresses."""
    most = dataset.get_space().get_simple_extent_dims(True)
    return bool(
        h5py.version.hdf5_version_tuple >= (1, 14)
        and HAS_CHUNK_ITER
        and (most[0] == h5py.h5s.UNLIMITED or not internals.may_have_extensible_array(dataset))
        and not file.has_user_block
    )


def walk(dataset: h5d.DatasetID, chunk_shape: Shape) -> _core.FileIndex:
    found: list[tuple[int, ...]] = []
    dataset.chunk_iter(lambda chunk: found.append((*chunk[1:], *chunk[0])))
    return index_of(found, chunk_shape)


def index_of_contiguous(dataset: h5d.DatasetID, shape: Shape) -> _core.FileIndex:
    """As one chunk. With a user block, only its size shows that storage does not exist."""
    size = dataset.get_storage_size()
    return index_of([(0, dataset.get_offset(), size, *[0] * len(shape))] if size else [], shape)


def index_of(found: list[tuple[int, ...]], chunk_shape: Shape) -> _core.FileIndex:
    """Each row has a chunk's mask, offset, size and corner."""
    table = np.array(found, np.uint64).reshape(-1, 3 + len(chunk_shape))
    # A damaged index must not wrap around into the meanings of negative values.
    rows = np.minimum(table, _BEYOND_ANY_FILE).astype(np.int64)
    extents = np.zeros(len(rows), _core.EXTENT)
    extents["skipped"], extents["offset"], extents["size"] = rows.T[:3]
    positions = np.ascontiguousarray(rows[:, 3:] // chunk_shape, np.int64)
    return _core.FileIndex(positions, extents)


def has_no_index(dataset: h5d.DatasetID) -> bool:
    """There is none until a chunk is written, and h5py would then read one of random size."""
    # Counting is the proof, but can take seconds in a sparse index. So ask for a chunk's size
    # first: with an index, the answer is that size or an error. Counting also stores the chunks
    # that are only in HDF5's cache, which may be what makes the index.
    return internals.stored_size(dataset, (0,) * dataset.rank) == 0 and not dataset.get_num_chunks()


def read_stored(dataset: h5d.DatasetID, corner: list[int]) -> tuple[int, bytes | None]:
    """A chunk's mask of skipped filters, and its bytes."""
    try:
        mask, stored = dataset.read_direct_chunk(tuple(corner))
    except (RuntimeError, OSError) as error:
        if _UNWRITTEN.search(str(error)):
            return 0, None
        raise UnsupportedChunk(f"HDF5 cannot fetch the chunk at {corner}: {error}") from error
    return mask, stored
