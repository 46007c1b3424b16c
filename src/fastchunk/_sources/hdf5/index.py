"""Finds where the chunks of a dataset lie in its file."""

import math
import re
from collections.abc import Callable
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5i

from fastchunk import _core
from fastchunk._plan.encoding import Encoding, count_of
from fastchunk._plan.errors import NotNative
from fastchunk._plan.jobs import Extents
from fastchunk._sources.hdf5 import h5py_internals as internals

# The unit of cost is one visit to an index entry during a walk of the whole index. When h5py
# fetches a chunk, the lookup costs `LOOKUP_COST`, and copying the stored bytes costs one more for
# every `BYTES_PER_VISIT` bytes of the decoded chunk.
LOOKUP_COST = 50
BYTES_PER_VISIT = 2048
# Each read that fetches through h5py also has a fixed overhead, equal to this many lookups.
_LOOKUPS_PER_CALL = 4

# A remote lookup costs more, because it waits for a request, whereas a walk sends its requests
# concurrently.
_REMOTE_LOOKUP_COST = 2000

# Only the error message distinguishes an unwritten chunk from a real error. HDF5 uses another
# message once the chunk is in its cache.
_UNWRITTEN = re.compile("storage is not allocated|chunk address isn't defined")


class ContiguousIndex:
    """Treats contiguous storage as one chunk, or as several if the encoding divides it."""

    def __init__(self, dataset: h5d.DatasetID, encoding: Encoding) -> None:
        self._encoding, self._shape = encoding, dataset.shape
        # Test the size to see whether storage is allocated. The offset does not show that if the
        # file has a user block.
        size = dataset.get_storage_size()
        self.start: int = dataset.get_offset() if size else 0
        self.stop: int = self.start + size
        extents = np.array([(0, 0, self.start, size, 0)] if size else [], _core.EXTENT)
        self.whole = _core.FileIndex(np.zeros((len(extents), len(self._shape)), np.int64), extents)
        self.kept = _core.KeptIndex(self.whole)

    def find(self, targets: _core.Targets, *_: object) -> Extents:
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
    """Finds chunks in a copy of the dataset's index, which is made only once it is worthwhile.

    HDF5 looks up each chunk until those lookups have cost as much as walking the whole index. If a
    walk would be unreliable (see `can_walk`), no copy is ever made.
    """

    def __init__(self, dataset: h5d.DatasetID, encoding: Encoding, *, is_remote: bool) -> None:
        self._encoding = encoding
        self._lookup_cost = _REMOTE_LOOKUP_COST if is_remote else LOOKUP_COST
        self._entries = count_of(dataset.shape, encoding.chunk_shape)
        self._has_addresses = can_walk(dataset)
        self._spent = 0.0
        self.kept: _core.KeptIndex | None = None

    def find(
        self, targets: _core.Targets, wanted: int, copy: Callable[[], _core.FileIndex]
    ) -> Extents | None:
        """Returns the extents of the targets' chunks, or None if HDF5 should fetch the chunks.

        `wanted` is the number of those chunks that are not in our cache.
        """
        whole = None if self.kept is None else self.kept.get()
        if whole is None and self._has_addresses:
            self._spent += (wanted + _LOOKUPS_PER_CALL) * self._lookup_cost
            self._spent += wanted * self._encoding.chunk_size / BYTES_PER_VISIT
            if self._spent >= self._entries:
                self.kept, self._spent = _core.KeptIndex(whole := copy()), 0
        return None if whole is None else whole.find(targets)


def can_walk(dataset: h5d.DatasetID) -> bool:
    """True if HDF5 can walk the chunk index and will report the right locations.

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
    index: _core.FileIndex = _asking(internals.library.copy_index, dataset, encoding.core)
    return index


def has_no_index(dataset: h5d.DatasetID) -> bool:
    """True if the dataset has no chunk index, which is the case until a chunk is written.

    Without an index, h5py's direct read of a chunk would return garbage.
    """
    return bool(_asking(internals.library.has_no_index, dataset))


def has_been_written(dataset: h5d.DatasetID) -> bool:
    """True if the dataset has a chunk index, which HDF5 creates at the first write.

    Unlike `has_no_index`, this never flushes HDF5's chunk cache.
    """
    return bool(h5py.h5o.get_info(dataset).meta_size.obj.index_size)


def _asking(function: Callable[..., Any], dataset: h5d.DatasetID, *arguments: Any) -> Any:
    try:
        with internals.lock:
            return function(dataset.id, *arguments)
    except _core.Failure as failure:
        error = OSError(failure.errno, str(failure)) if failure.errno else NotNative(str(failure))
        raise error from None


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
