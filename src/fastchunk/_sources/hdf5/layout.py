"""Translates a dataset's properties into an encoding, or raises NotNative."""

from collections.abc import Iterator
from typing import Any

from h5py import h5d, h5p, h5t

from fastchunk._plan.codecs import BLOSC_COMPRESSORS, ITEM_SIZE, Step, with_settings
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


def filters_of(properties: h5p.PropDCID) -> Iterator[tuple[int, int, tuple[int, ...], bytes]]:
    """Yields the number, the flags, the settings and the name of each filter."""
    for nth in range(properties.get_nfilters()):
        try:
            yield properties.get_filter(nth)
        except AssertionError:
            yield UNREADABLE_FILTER, 0, (), b"one with more settings than h5py can list"


def encoding_of(dataset: h5d.DatasetID, shape: Shape, *, divided: bool) -> Encoding:
    properties, dtype, stored_type = dataset.get_create_plist(), dataset.dtype, dataset.get_type()
    if dtype.hasobject:
        raise NotNative("the elements are references, or of variable length")
    if dtype.subdtype is not None or stored_type != h5t.py_create(dtype, logical=True):
        raise NotNative(f"HDF5 must convert the stored type to {dtype}")
    layout, fill = properties.get_layout(), _fill_of(properties, stored_type)
    if layout == h5d.COMPACT or properties.get_external_count():
        raise NotNative(f"the storage is {'compact' if layout == h5d.COMPACT else 'external'}")
    if layout != h5d.CHUNKED:
        whole = tuple(max(length, 1) for length in shape)
        return Encoding(
            contiguous_chunk(whole, dtype.itemsize) if divided else whole, dtype, (), fill=fill
        )
    steps = [_step(*described) for described in filters_of(properties)]
    if steps and internals.leaves_edge_chunks_unfiltered(properties):
        raise NotNative("chunks at the edges are stored unfiltered")
    return Encoding(properties.get_chunk(), dtype, steps, fill=fill)


def require_filters_set_up(properties: h5p.PropDCID) -> None:
    """Raises NotNative if a filter's plugin was missing when the dataset was created.

    A plugin completes its settings at that time. It could not read chunks that were written with
    the incomplete settings.
    """
    for number, _, values, name in filters_of(properties):
        is_complete = len(values) >= _LEAST_SETTINGS.get(number, 0) and (
            number not in _LEAST_SETTINGS or values[2] != 0
        )
        if not (name and is_complete):
            raise NotNative(f"filter {number} was missing when the dataset was created")


def _fill_of(properties: h5p.PropDCID, stored_type: h5t.TypeID) -> bytes:
    """Returns the bytes of the fill value, or `b""` if unwritten elements read as zeros.

    Where HDF5 fills nothing in, h5py returns zeros, because its result starts out zeroed.
    """
    is_virtual = properties.get_layout() == h5d.VIRTUAL
    if properties.get_fill_time() == h5d.FILL_TIME_NEVER and not is_virtual:
        return b""
    if properties.fill_value_defined() != h5d.FILL_VALUE_USER_DEFINED:
        return b""
    if (fill := internals.stored_fill_value(properties, stored_type)) is None:
        raise NotNative("HDF5 does not give the fill value")
    return fill


def _step(number: int, _flags: int, values: tuple[int, ...], name: bytes) -> Step:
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
