"""Finds where the chunks of a dataset lie in its file."""

import math
import re
from collections.abc import Callable

import h5py
import numpy as np
from h5py import h5d, h5i

from fastchunk import _core
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import NotNative
from fastchunk._plan.jobs import Extents
from fastchunk._sources.hdf5 import h5py_internals as internals

# Costs are counted in visits to one entry of the index. When h5py fetches a chunk, the lookup
# costs this many, and copying the stored bytes costs one for every `BYTES_PER_VISIT` decoded ones.
LOOKUP_COST = 50
BYTES_PER_VISIT = 2048
# A call that must ask h5py costs as much as this many more lookups.
_LOOKUPS_PER_CALL = 4

# Over a network, a lookup takes a request, and the requests of a walk go side by side.
_REMOTE_LOOKUP_COST = 2000

Walk = Callable[[h5d.DatasetID, Encoding, int], _core.FileIndex]

# Only the message tells an unwritten chunk from an error. It differs once the chunk is cached.
_UNWRITTEN = re.compile("storage is not allocated|chunk address isn't defined")


class ContiguousIndex:
    """Treats contiguous storage as one chunk, or as several if the encoding divides it."""

    def __init__(self, dataset: h5d.DatasetID, encoding: Encoding) -> None:
        self._encoding, self._shape = encoding, dataset.shape
        # With a user block, only the size shows that the storage does not exist.
        size = dataset.get_storage_size()
        self.start: int = dataset.get_offset() if size else 0
        self.stop: int = self.start + size
        extents = np.array([(0, 0, self.start, size, 0)] if size else [], _core.EXTENT)
        self.whole = _core.FileIndex(np.zeros((len(extents), len(self._shape)), np.int64), extents)

    def find(self, dataset: h5d.DatasetID, targets: _core.Targets, *_: object) -> Extents:
        if self._encoding.chunk_shape == self._shape or self.stop == 0:
            return self.whole.find(targets)
        extents = targets.whole_blobs()
        corners = targets.chunks * np.array(self._encoding.chunk_shape, np.int64)
        strides = [math.prod(self._shape[axis + 1 :]) for axis in range(len(self._shape))]
        extents["blob"], extents["size"] = 0, self._encoding.chunk_size
        extents["offset"] = corners @ np.array(strides, np.int64) * self._encoding.dtype.itemsize
        extents["offset"] += self.start
        return extents


class ChunkIndex:
    """Walks the whole index and keeps it, once lookups of single chunks have cost as much."""

    def __init__(self, dataset: h5d.DatasetID, encoding: Encoding) -> None:
        self._encoding = encoding
        grid = zip(dataset.shape, encoding.chunk_shape, strict=True)
        self._entries = math.prod(-(-n // length) for n, length in grid)
        self._has_addresses = can_walk(dataset)
        self._spent = 0.0
        self.whole: _core.FileIndex | None = None

    def find(
        self,
        dataset: h5d.DatasetID,
        targets: _core.Targets,
        wanted: int,
        walk_remotely: Walk | None,
    ) -> Extents | None:
        """Returns None if HDF5 should fetch the chunks. `wanted` of them are not in our cache."""
        if self.whole is None and self._has_addresses:
            cost = LOOKUP_COST if walk_remotely is None else _REMOTE_LOOKUP_COST
            self._spent += (wanted + _LOOKUPS_PER_CALL) * cost
            self._spent += wanted * self._encoding.chunk_size / BYTES_PER_VISIT
            if self._spent >= self._entries and walk_remotely is not None:
                self.whole = walk_remotely(dataset, self._encoding, self._entries)
            elif self._spent >= self._entries:
                self.whole = walk(dataset, self._encoding)
        return None if self.whole is None else self.whole.find(targets)


def can_walk(dataset: h5d.DatasetID) -> bool:
    """Returns False where a walk could report wrong places.

    HDF5 reports wrong coordinates from an extensible array whose unlimited axis is not the first,
    and some versions leave the user block out of addresses.
    """
    most = dataset.get_space().get_simple_extent_dims(True)
    is_first_unlimited = most[0] == h5py.h5s.UNLIMITED
    return bool(
        h5py.version.hdf5_version_tuple >= (1, 14)
        and internals.HAS_CHUNK_ITER
        and (is_first_unlimited or not internals.may_be_indexed_by_extensible_array(dataset))
        and h5i.get_file_id(dataset).get_create_plist().get_userblock() == 0
    )


def walk(dataset: h5d.DatasetID, encoding: Encoding) -> _core.FileIndex:
    if (index := internals.walk_index(dataset, encoding.core)) is None:
        dataset.chunk_iter(lambda _: None)  # h5py turns HDF5's error into an exception.
        raise NotNative("HDF5 cannot list the chunks")
    return index


def has_no_index(dataset: h5d.DatasetID) -> bool:
    """There is no index until a chunk is written. Without one, h5py would fetch random bytes."""
    # Counting is the proof, but can take seconds in a sparse index. So ask for a chunk's size
    # first: with an index, the answer is that size or an error. Counting also stores the chunks
    # that are only in HDF5's cache, which may be what makes the index.
    return internals.stored_size(dataset, (0,) * dataset.rank) == 0 and not dataset.get_num_chunks()


def read_stored(dataset: h5d.DatasetID, corner: list[int]) -> tuple[int, bytes | None]:
    """Returns a chunk's mask of skipped filters, and its bytes if it has been written."""
    try:
        mask, stored = dataset.read_direct_chunk(tuple(corner))
    except (RuntimeError, OSError) as error:
        if _UNWRITTEN.search(str(error)):
            return 0, None
        message = f"HDF5 cannot fetch the chunk at {corner}: {error}"
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, message) from error
        raise NotNative(message) from error
    return mask, stored
