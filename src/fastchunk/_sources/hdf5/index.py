"""Finds where the chunks of a dataset lie in its file."""

import math
import re

import h5py
import numpy as np
from h5py import h5d

from fastchunk import _core
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import NotNative
from fastchunk._plan.jobs import Extents
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.layout import Description

# Only the error message distinguishes an unwritten chunk from a real error. HDF5 uses another
# message once the chunk is in its cache.
_UNWRITTEN = re.compile("storage is not allocated|chunk address isn't defined")


def can_copy_index(description: Description, *, has_user_block: bool) -> bool:
    """Some versions of HDF5 leave a user block out of the addresses of chunks."""
    can_walk = description.has_sound_index and internals.CAN_WALK and not has_user_block
    return can_walk or description.storage == "contiguous"


def copy_index(
    dataset: h5d.DatasetID, description: Description, encoding: Encoding
) -> _core.FileIndex:
    """Contiguous storage counts as a single chunk."""
    rank = len(encoding.chunk_shape)
    index: _core.FileIndex = (
        internals.ask("copy_index", dataset, encoding.core)
        if description.chunks
        else internals.ask("index_of_contiguous", dataset, rank)
    )
    return index


def stretches_of_contiguous(dataset: h5d.DatasetID, reading: _core.Reading) -> Extents:
    """Returns the extents that the reading lacks, where the encoding divides contiguous storage."""
    encoding, shape, extents = reading.encoding, dataset.shape, reading.lacking()
    if dataset.get_storage_size() == 0:
        extents["blob"] = _core.ABSENT
        return extents
    corners = reading.targets.chunks[extents["chunk"]] * np.array(encoding.chunk_shape, np.int64)
    strides = [math.prod(shape[axis + 1 :]) * encoding.dtype.itemsize for axis in range(len(shape))]
    extents["blob"], extents["size"] = 0, encoding.chunk_size
    extents["offset"] = corners @ np.array(strides, np.int64) + dataset.get_offset()
    return extents


def has_no_index(dataset: h5d.DatasetID) -> bool:
    """True if the dataset has no chunk index, which is the case until a chunk is written.

    Without an index, h5py's direct read of a chunk would return garbage.
    """
    return bool(internals.ask("has_no_index", dataset))


def has_been_written(dataset: h5d.DatasetID) -> bool:
    """True if the dataset has a chunk index, which HDF5 creates at the first write.

    Unlike `has_no_index`, this never flushes HDF5's chunk cache.
    """
    return bool(h5py.h5o.get_info(dataset).meta_size.obj.index_size)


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
