"""Two questions for the HDF5 library that h5py does not pass on."""

import ctypes
from typing import Any

import h5py

# Looking functions up through one of h5py's extensions finds the library that h5py is using.
_HDF5 = ctypes.PyDLL(h5py.h5p.__file__)


def _call(function: str, subject: Any, *arguments: Any) -> bool:
    """Whether it succeeded."""
    with h5py._objects.phil:
        return bool(getattr(_HDF5, function)(ctypes.c_int64(subject.id), *arguments) >= 0)


def leaves_edge_chunks_unfiltered(properties: h5py.h5p.PropDCID) -> bool:
    """No chunk's mask shows this."""
    options = ctypes.c_uint()
    return not _call("H5Pget_chunk_opts", properties, ctypes.byref(options)) or options.value != 0


def has_no_index(dataset: h5py.Dataset) -> bool:
    """There is none until a chunk is written."""
    # A walk is the proof, but can take seconds to reach the first chunk of a sparse index. So ask
    # for a chunk's size first: with an index, the answer is that size or an error.
    corner, size = (ctypes.c_uint64 * dataset.ndim)(), ctypes.c_uint64()
    answered = _call("H5Dget_chunk_storage_size", dataset.id, corner, ctypes.byref(size))
    return answered and size.value == 0 and not dataset.id.chunk_iter(lambda _: True)
