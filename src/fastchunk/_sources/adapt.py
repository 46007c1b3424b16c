"""Wraps the array, dataset, path or URL that a user passes in a source."""

import operator
import os
import sys
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from fastchunk._plan.errors import NoArrayError
from fastchunk._sources.source import LibraryArray
from fastchunk._storage.forks import imported

Result = TypeVar("Result")

# Caches the source of each live library array. The key is its `id`, because neither library's
# arrays are cheap to hash. State about the stored data is kept under the data's identity, not here.
_adapters: dict[int, tuple[LibraryArray, object]] = {}

_HOW_TO_READ_A_FILE = (
    "open the file with h5py and pass one of its datasets, "
    "or use xarray.open_dataset(path, engine='fastchunk')"
)


def new_source(given: Any) -> LibraryArray:
    if isinstance(given, getattr(sys.modules.get("h5py"), "Dataset", ())):
        source = imported("fastchunk._sources.hdf5.dataset").Hdf5Source(given)
    elif isinstance(given, getattr(sys.modules.get("zarr"), "Array", ())):
        source = imported("fastchunk._sources.zarr.array").ZarrSource(given)
    elif isinstance(given, str | os.PathLike):
        if os.path.isfile(path := os.fspath(given)) and not path.lower().endswith(".zip"):
            raise NoArrayError(
                f"{path} is no Zarr array; for HDF5 or netCDF, {_HOW_TO_READ_A_FILE}"
            )
        source = imported("fastchunk._sources.zarr.array", "zarr").LocatedSource(path)
    else:
        raise TypeError(
            "expected a zarr.Array, its path or URL, or an h5py.Dataset, "
            f"not {type(given).__name__}{_advice_for(given)}"
        )
    if max(source.shape, default=0) >= 2**63:
        raise ValueError(f"{source.name()} has an axis of 2**63 elements or more")
    return cast(LibraryArray, source)


def source_for(given: Any) -> LibraryArray:
    """Returns a source for the array, reusing the one from an earlier call if it is still valid."""
    if (known := _adapters.get(id(given))) and known[0].is_current_for(given):
        return known[0]
    source = new_source(given)
    if not (source.is_overridden or isinstance(given, str | os.PathLike)):
        _adapters[id(given)] = source, weakref.ref(given, partial(_adapters.pop, id(given)))
    return source


def with_source(given: Any, use: Callable[..., Result], *arguments: Any) -> Result:
    """Returns `use(source, *arguments)`. No other thread changes an HDF5 dataset meanwhile."""
    source = source_for(given)
    if source.lock is LibraryArray.lock:
        return use(source, *arguments)
    with source.lock:
        return use(source.refreshed(), *arguments)


def checked_threads(threads: int | None) -> int | None:
    if threads is None:
        return None
    if (count := operator.index(threads)) < 1:
        raise ValueError("threads must be at least 1")
    return count


def _advice_for(given: Any) -> str:
    library = type(given).__module__.partition(".")[0]
    if library == "xarray" and hasattr(given, "data_vars"):
        return "; `explain` takes one of its variables, and xarray itself does the reading"
    if library == "xarray":
        return "; xarray itself does the reading, and `.fastchunk.mean()` and its like reduce"
    if library == "fastchunk":
        return "; pass what you gave to `fastchunk.open`, not the array that it returned"
    if library in ("netCDF4", "h5netcdf", "tables"):
        return f"; {_HOW_TO_READ_A_FILE}"
    is_group = library in ("h5py", "zarr") and hasattr(given, "keys")
    return "; pass one of the arrays in it, as in group['name']" if is_group else ""
