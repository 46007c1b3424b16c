"""What a data set's properties mean to the core. An obstacle raises NotImplementedError."""

import h5py
from h5py import h5d, h5t

from fastchunk._codecs import ITEM_SIZE, Step
from fastchunk._hdf5.library import leaves_edge_chunks_unfiltered

_WITHOUT_SETTINGS = {1: "zlib", 3: "fletcher32", 32004: "hdf5_lz4", 32015: "zstd"}
_SHUFFLE, _BLOSC, _BITSHUFFLE = 2, 32001, 32008
_BLOSC_SNAPPY = 3
_BITSHUFFLE_FORMATS = {0: "bitshuffle", 2: "bitshuffle_lz4", 3: "bitshuffle_zstd"}
_STORAGE = {h5d.CONTIGUOUS: "contiguous", h5d.COMPACT: "compact", h5d.VIRTUAL: "virtual"}


def steps_of(dataset: h5py.Dataset) -> list[Step]:
    properties = dataset.id.get_create_plist()
    if properties.get_layout() != h5d.CHUNKED:
        storage = "external" if dataset.external else _STORAGE[properties.get_layout()]
        raise NotImplementedError(f"the storage is {storage}, not chunked")
    if (driver := dataset.file.driver) != "sec2":
        raise NotImplementedError(f"the file is open with the driver {driver!r}")
    dtype = dataset.dtype
    if dtype.hasobject:
        raise NotImplementedError("the elements are references, or of variable length")
    if dtype.subdtype is not None or dataset.id.get_type() != h5t.py_create(dtype, logical=True):
        raise NotImplementedError(f"HDF5 must convert the stored type to {dtype}")
    steps = [_step(*properties.get_filter(i)) for i in range(properties.get_nfilters())]
    if steps and leaves_edge_chunks_unfiltered(properties):
        raise NotImplementedError("chunks at the edges are stored unfiltered")
    return steps


def _step(number: int, _flags: int, values: tuple[int, ...], name: bytes) -> Step:
    if number in _WITHOUT_SETTINGS:
        return Step(_WITHOUT_SETTINGS[number])
    if number == _SHUFFLE:
        return Step("shuffle", values[0] if values else ITEM_SIZE)
    if number == _BLOSC:
        if values[6:7] == (_BLOSC_SNAPPY,):
            raise NotImplementedError("Snappy in Blosc is not supported")
        return Step("blosc")
    if number == _BITSHUFFLE:
        element_size, block_elements, compressor = (*values[2:], 0, 0, 0)[:3]
        if compressor in _BITSHUFFLE_FORMATS:
            return Step(_BITSHUFFLE_FORMATS[compressor], element_size, block_elements)
    raise NotImplementedError(f"filter {number} ({name.decode(errors='replace')}) is not supported")
