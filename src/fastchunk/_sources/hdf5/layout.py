"""Translates HDF5's description of a dataset into an encoding, or raises NotNative."""

from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from h5py import h5d, h5t

from fastchunk._plan.codecs import BLOSC_COMPRESSORS, ITEM_SIZE, Step, with_settings
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Encoding, Shape, contiguous_chunk
from fastchunk._plan.errors import NotNative
from fastchunk._sources.hdf5 import h5py_internals as internals

_DEFLATE, _SHUFFLE, _FLETCHER32 = 1, 2, 3
_LZF, _BLOSC, _LZ4, _BITSHUFFLE, _ZSTD, _BLOSC2 = 32000, 32001, 32004, 32008, 32015, 32026
_BITSHUFFLE_FORMATS = {0: "bitshuffle", 2: "bitshuffle_lz4", 3: "bitshuffle_zstd"}
_BLOSC2_FILTERS = {3: "delta"}
# When a dataset is created, these plugins fill in at least this many settings. The third is the
# element size. If the settings are missing, the plugin was not loaded at that time.
_LEAST_SETTINGS = {_BLOSC: 4, _BITSHUFFLE: 3}
UNREADABLE_FILTER = -1


Filter = tuple[int, tuple[int, ...], bytes]  # its number, its settings and its name


class Description(NamedTuple):
    """What `cpp/hdf5/description.hpp` has asked HDF5 about a dataset."""

    shape: Shape | None
    largest_shape: Shape
    number: str | None  # NumPy's name for the type, if it is a standard integer or float
    storage: Literal["compact", "contiguous", "chunked", "virtual", "external"]
    chunks: Shape | None
    filters: tuple[Filter, ...]
    has_fill_value: bool
    may_leave_gaps: bool
    leaves_edges_unfiltered: bool
    has_sound_index: bool
    cache_size: int


def describe(dataset: h5d.DatasetID) -> tuple[Description, DType]:
    found = Description._make(internals.ask("describe", dataset))
    if not found.number and type(dataset) is internals.ForeignDataset:
        raise NotNative("its elements are not standard numbers")
    return found, np.dtype(found.number) if found.number else dataset.dtype


def encoding_of(
    dataset: h5d.DatasetID, description: Description, dtype: DType, *, divided: bool
) -> Encoding:
    """With `divided`, contiguous storage is treated as many chunks, and otherwise as one."""
    internals.require_lock()
    if description.shape is None:
        raise NotNative("the dataset has no dataspace, and so no values")
    if dtype.hasobject:
        raise NotNative("the elements are references, or of variable length")
    if not description.number and (
        dtype.subdtype is not None or dataset.get_type() != h5t.py_create(dtype, logical=True)
    ):
        raise NotNative(f"HDF5 must convert the stored type to {dtype}")
    if description.storage in ("compact", "external"):
        raise NotNative(f"the storage is {description.storage}")
    if description.leaves_edges_unfiltered:
        raise NotNative("chunks at the edges are stored unfiltered")
    if (chunks := description.chunks) is None:
        chunks = tuple(max(length, 1) for length in description.shape)
        chunks = contiguous_chunk(chunks, dtype.itemsize) if divided else chunks
    has_fill = description.has_fill_value
    fill = internals.ask("fill_value", dataset) if has_fill else b""
    return _encoding(chunks, dtype, description.filters, fill)


# The datasets of a program tend to be stored alike, and planning takes longer than a small read.
@lru_cache(maxsize=64)
def _encoding(chunks: Shape, dtype: DType, filters: tuple[Filter, ...], fill: bytes) -> Encoding:
    return Encoding(chunks, dtype, [_step(*described) for described in filters], fill=fill)


def require_filters_set_up(filters: tuple[Filter, ...]) -> None:
    """Raises NotNative if a filter's plugin was missing when the dataset was created.

    A plugin completes its settings at that time. It could not read chunks that were written with
    the incomplete settings.
    """
    for number, values, name in filters:
        is_complete = len(values) >= _LEAST_SETTINGS.get(number, 0) and (
            number not in _LEAST_SETTINGS or values[2] != 0
        )
        if not (name and is_complete):
            raise NotNative(f"filter {number} was missing when the dataset was created")


def _step(number: int, values: tuple[int, ...], name: bytes) -> Step:
    def value(nth: int, default: int = 0) -> int:
        return values[nth] if nth < len(values) else default

    def step(base: Step, **settings: Any) -> Step:
        return with_settings(base, settings)

    if number == _DEFLATE:
        return step(Step("zlib"), level=value(0, 6))
    if number == _SHUFFLE:
        return Step("shuffle", value(0, ITEM_SIZE))
    if number in (_FLETCHER32, _LZF):
        return Step("lzf" if number == _LZF else "fletcher32")
    if number == _LZ4:
        return step(Step("hdf5_lz4"), block_size=value(0))
    if number == _ZSTD:
        return step(Step("zstd"), level=_signed(value(0, 3)))
    if number == _BLOSC:
        if (cname := dict(enumerate(BLOSC_COMPRESSORS)).get(value(6))) == "snappy":
            raise NotNative("Snappy in Blosc is not supported")
        settings = {"typesize": value(2), "clevel": value(4, 5), "shuffle": value(5, 1)}
        return step(Step("blosc"), cname=cname, blocksize=0, **settings)
    if number == _BLOSC2:
        if (feature := _BLOSC2_FILTERS.get(value(5))) is not None:
            raise NotNative(f"Blosc2's {feature} filter is not supported")
        return Step("hdf5_blosc2")
    if number == _BITSHUFFLE and value(4) in _BITSHUFFLE_FORMATS:
        base = Step(_BITSHUFFLE_FORMATS[value(4)], value(2), value(3))
        return step(base, level=_signed(value(5, 3)))
    raise NotNative(f"filter {number} ({name.decode(errors='replace')}) is not supported")


def _signed(value: int) -> int:
    return value - 2**32 if value >= 2**31 else value
