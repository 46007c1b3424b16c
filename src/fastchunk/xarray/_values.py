"""Finds the source behind a variable of each of xarray's engines."""

import math
from abc import ABC, abstractmethod
from typing import Any

from fastchunk._api.adapt import new_source, source_for
from fastchunk._plan.errors import NotNative
from fastchunk._sources.source import Source
from fastchunk.xarray import _internals as internals
from fastchunk.xarray._netcdf import NetcdfVariable

# netCDF reads a variable of this size before its structure could be read.
SMALL_VARIABLE = 256 * 1024


class Values(ABC):
    """This pickles, so it holds nothing of the core's."""

    def __init__(self, array: Any) -> None:
        self._array = array

    @abstractmethod
    def source(self) -> Source: ...

    def after_read_by_library(self) -> None:  # noqa: B027, as only netCDF needs a check
        """Raises an error if the library's values cannot be trusted."""


class _ZarrValues(Values):
    def source(self) -> Source:
        return source_for(self._array.get_array())


class _H5netcdfValues(Values):
    _known: tuple[Any, Source] | None = None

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
    def __init__(self, array: Any, encoding: dict[str, Any]) -> None:
        self._variable = NetcdfVariable(array, encoding)

    def source(self) -> Source:
        return self._variable

    def after_read_by_library(self) -> None:
        self._variable.require_same_packing()


def values_of(array: Any, encoding: dict[str, Any]) -> Values | None:
    """Returns None for a variable that is too small to gain, or does not hold numbers."""
    kind = type(array)
    if kind is internals.ZarrArrayWrapper:
        return _ZarrValues(array)
    if array.dtype.kind not in "iuf":
        return None
    if kind is internals.H5NetCDFArrayWrapper:
        return _H5netcdfValues(array)
    if kind is not internals.NetCDF4ArrayWrapper:
        raise NotNative(f"xarray reads it with a {kind.__name__}")
    is_small = math.prod(array.shape) * array.dtype.itemsize < SMALL_VARIABLE
    return None if is_small else _NetcdfValues(array, encoding)
