"""Every private name of xarray that fastchunk uses. If one is missing, xarray does the reading."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from xarray import Variable
from xarray.backends import BackendArray, CachingFileManager
from xarray.backends.h5netcdf_ import H5NetCDFArrayWrapper
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK as NETCDF_LOCK
from xarray.backends.netCDF4_ import NetCDF4ArrayWrapper
from xarray.backends.scipy_ import ScipyArrayWrapper
from xarray.backends.zarr import ZarrArrayWrapper
from xarray.coding import variables as coding
from xarray.conventions import cf_encoder, decode_cf_variable, encode_dataset_coordinates
from xarray.core.indexing import (
    BasicIndexer,
    CopyOnWriteArray,
    ExplicitlyIndexedNDArrayMixin,
    ImplicitToExplicitIndexingAdapter,
    LazilyIndexedArray,
    LazilyVectorizedIndexedArray,
    MemoryCachedArray,
    VectorizedIndexer,
    _arrayize_vectorized_indexer,
    apply_indexer,
)

__all__ = [
    "NETCDF_LOCK",
    "BasicIndexer",
    "CopyOnWriteArray",
    "H5NetCDFArrayWrapper",
    "LazilyIndexedArray",
    "LazilyVectorizedIndexedArray",
    "MemoryCachedArray",
    "NetCDF4ArrayWrapper",
    "VectorizedIndexer",
    "ZarrArrayWrapper",
    "apply_indexer",
    "cf_encoder",
    "decode_cf_variable",
    "encode_dataset_coordinates",
]

# If this version of xarray lacks one of these functions, xarray does that step itself.
APPLY_MASK = getattr(coding, "_apply_mask", None)
SCALE_AND_OFFSET = getattr(coding, "_scale_offset_decoding", None)
TO_NATIVE_ORDER = getattr(coding, "NativeEndiannessArray", None)


def layers_of(variable: "Variable[Any, Any]") -> list[Any]:
    """Returns the lazy arrays that wrap each other, starting from the engine's own."""
    layers: list[Any] = [variable._data]
    while isinstance(layers[0], ExplicitlyIndexedNDArrayMixin):
        layers.insert(0, getattr(layers[0], "array", None))
    return layers


def backend_behind(layer: Any) -> Any:
    while isinstance(layer, ExplicitlyIndexedNDArrayMixin):
        layer = getattr(layer, "array", None)
    return layer


def backend_arrays_of(variable: "Variable[Any, Any]") -> list[Any]:
    """Returns the engine's own arrays that the values come from, also through dask's graph."""
    if variable.chunks is None:
        arrays: list[Any] = [variable._data]
    else:
        graph = variable.data.__dask_graph__().layers
        arrays = [graph[name][name] for name in graph if name.startswith("original-")]
    for nth, array in enumerate(arrays):
        while isinstance(array, ExplicitlyIndexedNDArrayMixin | ImplicitToExplicitIndexingAdapter):
            arrays[nth] = array = getattr(array, "array", None)
    return [array for array in arrays if isinstance(array, BackendArray)]


def replace_layer(variable: "Variable[Any, Any]", outer: list[Any], new: Any) -> None:
    """`outer` holds the layers that stay, the innermost first."""
    if outer:
        outer[0].array = new
    else:
        variable._data = new


def may_be_reopened(array: Any) -> bool:
    """True for the lazy array of a netCDF engine, if xarray may reopen its file for reading."""
    manager = getattr(getattr(array, "datastore", None), "_manager", None)
    is_netcdf = type(array) in (NetCDF4ArrayWrapper, H5NetCDFArrayWrapper, ScipyArrayWrapper)
    return is_netcdf and isinstance(manager, CachingFileManager) and manager._mode == "r"


def handle_of(array: Any) -> Any:
    """Returns the open file. This and `stored_variable` need the lock of the array's store."""
    return array.datastore._manager.acquire(needs_lock=False)


def stored_variable(array: Any) -> Any:
    get = array.get_variable if type(array) is ScipyArrayWrapper else array.get_array
    return get(needs_lock=False)


def attributes_of(variable: Any, names: set[str]) -> dict[str, Any]:
    """Returns those of the named attributes that a variable of any netCDF library has."""
    if hasattr(type(variable), "ncattrs") and hasattr(type(variable), "set_auto_maskandscale"):
        return {name: variable.getncattr(name) for name in names.intersection(variable.ncattrs())}
    attributes = variable.attrs if hasattr(type(variable), "attrs") else variable._attributes
    return {name: attributes[name] for name in names.intersection(attributes)}


@contextmanager
def kept_open(array: H5NetCDFArrayWrapper) -> Iterator[None]:
    """Within the block, newer versions of xarray do not evict the file.

    Entering and leaving it may close files, so both are done under the lock of their readers.
    """
    store, pin = array.datastore, ExitStack()
    try:
        with store.lock:
            pin.enter_context(store._manager.acquire_context(needs_lock=False))
        yield
    finally:
        with store.lock:
            pin.close()


def h5py_place(array: H5NetCDFArrayWrapper) -> tuple[Any, str]:
    """Returns the open file and the dataset's name."""
    with array.datastore.lock:
        variable = stored_variable(array)
        return variable._root._h5file, variable._h5path


def as_arrays(key: VectorizedIndexer, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """Returns an array of indices for each axis, also for those that the key slices."""
    return _arrayize_vectorized_indexer(key, shape).tuple
