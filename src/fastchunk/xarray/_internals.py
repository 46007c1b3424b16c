"""Every private name of xarray that fastchunk uses."""

from collections.abc import Callable
from typing import Any

from xarray import Dataset, Variable
from xarray.backends.common import datatree_from_dict_with_io_cleanup as tree_of
from xarray.backends.h5netcdf_ import H5NetCDFArrayWrapper, H5netcdfBackendEntrypoint
from xarray.backends.netCDF4_ import NetCDF4ArrayWrapper, NetCDF4BackendEntrypoint
from xarray.backends.scipy_ import ScipyBackendEntrypoint
from xarray.backends.zarr import ZarrArrayWrapper, ZarrBackendEntrypoint
from xarray.coding import variables as coding
from xarray.core import indexing

__all__ = ["H5NetCDFArrayWrapper", "NetCDF4ArrayWrapper", "ZarrArrayWrapper", "indexing", "tree_of"]

ENGINES = {
    "zarr": ZarrBackendEntrypoint,
    "netcdf4": NetCDF4BackendEntrypoint,
    "scipy": ScipyBackendEntrypoint,
    "h5netcdf": H5netcdfBackendEntrypoint,
}

# What a version lacks is merely not fused.
APPLY_MASK = getattr(coding, "_apply_mask", None)
SCALE_AND_OFFSET = getattr(coding, "_scale_offset_decoding", None)
TO_NATIVE_ORDER = getattr(coding, "NativeEndiannessArray", None)


def layers_of(variable: "Variable[Any, Any]") -> list[Any]:
    """The lazy arrays that wrap each other, starting from the backend's own."""
    layers: list[Any] = [variable._data]
    while isinstance(layers[0], indexing.ExplicitlyIndexedNDArrayMixin):
        layers.insert(0, getattr(layers[0], "array", None))
    return layers


def replace_layer(variable: "Variable[Any, Any]", outer: list[Any], new: Any) -> None:
    """`outer` are the layers that stay, the innermost first."""
    if outer:
        outer[0].array = new
    else:
        variable._data = new


def closer_of(dataset: Dataset) -> Callable[[], None] | None:
    return dataset._close


def local_netcdf_file(array: NetCDF4ArrayWrapper) -> str | None:
    """The path, if it is that of an HDF5 file which is open only for reading."""
    store = array.datastore
    is_plain = store._mode == "r" and store.format.startswith("NETCDF4") and not store.is_remote
    return str(store._filename) if is_plain else None


def netcdf_group(array: NetCDF4ArrayWrapper) -> str:
    return str(array.datastore._group or "").strip("/")


def h5py_place(array: H5NetCDFArrayWrapper) -> tuple[Any, str]:
    """The open file, and the data set's name."""
    variable: Any = array.get_array()  # type: ignore[no-untyped-call]
    return variable._root._h5file, variable._h5path
