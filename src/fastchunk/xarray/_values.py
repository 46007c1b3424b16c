"""Finds the source behind a variable of each of xarray's engines."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from fastchunk._datasets import xarray_internals as internals
from fastchunk._plan.errors import NotNative
from fastchunk._sources.adapt import new_source, source_for
from fastchunk._sources.source import Source
from fastchunk._storage import kept
from fastchunk._storage.forks import imported
from fastchunk.xarray._netcdf_file import file_of
from fastchunk.xarray._replaced import CheckedArray

Result = TypeVar("Result")

# A compressed netCDF variable smaller than this is left to netCDF, unless `strict` is set. Reading
# its structure takes about a millisecond, which may be more than faster reads would save.
SMALL_VARIABLE = 1024 * 1024
_COPIES_PER_DECODE = 8
_MOST_ATTEMPTS = 8
_COMPRESSORS = ("zlib", "zstd", "blosc")


class Values(ABC):
    """Provides the source of a variable. It is pickled, so it must not save the core's objects."""

    def __init__(self, array: Any) -> None:
        self._array = array

    @abstractmethod
    def source(self) -> Source: ...

    def read(self, read: Callable[[], Result]) -> Result:
        """Returns `read()`, which reads from the source."""
        return read()


class _ZarrValues(Values):
    def source(self) -> Source:
        return source_for(self._array.get_array())


class _H5netcdfValues(Values):
    _known: tuple[Any, Source] | None = None

    def __init__(self, array: Any, checked: CheckedArray | None) -> None:
        self._array, self._checked = array, checked

    def read(self, read: Callable[[], Result]) -> Result:
        repeated = partial(self._while_open, read)
        return repeated() if self._checked is None else self._checked.checked(repeated)

    def _while_open(self, read: Callable[[], Result]) -> Result:
        """Repeats the read if xarray closes the file meanwhile, to make room for another."""
        for _ in range(_MOST_ATTEMPTS):
            with internals.kept_open(self._array):
                file = internals.h5py_place(self._array)[0]
                try:
                    return read()
                except Exception:
                    if file:  # An h5py file is true while it is open.
                        raise
        raise NotNative("xarray keeps closing the file")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": None}

    def source(self) -> Source:
        file, name = internals.h5py_place(self._array)
        if not type(file).__module__.startswith("h5py"):
            raise NotNative("h5netcdf does not read this file with h5py")
        if (known := self._known) is None or known[0] is not file:  # xarray may have reopened it.
            known = self._known = file, new_source(file[name])
        return known[1]


class _NetcdfValues(Values):
    """The copies that dask unpickles for its tasks all find the same source."""

    _source: Source | None = None
    _is_copy = False

    def __init__(self, array: Any, encoding: dict[str, Any]) -> None:
        chunks = encoding.get("chunksizes")
        with (lock := array.datastore.lock):
            variable = array.get_array(needs_lock=False)
            group, budget = variable.group(), variable.get_var_chunk_cache()[0] if chunks else 0
            self._file = file_of(group, lock)
            self._name = f"{group.path.rstrip('/')}/{array.variable_name}"
        self._layout = array.shape, array.dtype, tuple(chunks or array.shape), budget

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_source": None, "_is_copy": True}

    def source(self) -> Source:
        self._file.require_no_writer()
        if self._source is None:
            kind = imported("fastchunk.xarray._netcdf", "xarray").NetcdfVariable
            make = partial(kind, self._file, self._name, *self._layout)
            identity = self._file.identity, self._name
            self._source = kept.get(kind, identity, make, linger=self._is_copy)
        return self._source


def why_not_worth_it(array: Any, encoding: dict[str, Any], *, strict: bool) -> str | None:
    """Returns the reason why fastchunk would not speed up this variable, or None.

    A variable that is skipped for such a reason is not logged as a fallback.
    """
    if not array.shape:
        return "it is a scalar"
    if type(array) is internals.ZarrArrayWrapper:
        return None
    if array.dtype.kind not in "iuf":
        return "it does not hold numbers"
    if type(array) is internals.NetCDF4ArrayWrapper and not strict:
        least = SMALL_VARIABLE * (1 if any(map(encoding.get, _COMPRESSORS)) else _COPIES_PER_DECODE)
        if math.prod(array.shape) * array.dtype.itemsize < least:
            return "it is so small that netCDF reads it faster"
    return None


def values_of(array: Any, encoding: dict[str, Any], checked: CheckedArray | None = None) -> Values:
    kind = type(array)
    if kind is internals.ZarrArrayWrapper:
        return _ZarrValues(array)
    if kind is internals.H5NetCDFArrayWrapper:
        return _H5netcdfValues(array, checked)
    if kind is internals.NetCDF4ArrayWrapper:
        return _NetcdfValues(array, encoding)
    raise NotNative(f"xarray reads it with a {kind.__name__}")
