"""Puts fastchunk's lazy array in the place of xarray's, inside each variable."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xarray import Dataset, Variable
from xarray.backends import BackendArray, CachingFileManager

from fastchunk._core import Selection
from fastchunk._plan.conversion import Conversion
from fastchunk._plan.errors import UnsupportedChunk, log_fallback
from fastchunk._plan.jobs import Destination
from fastchunk._plan.queries import Query, points_in
from fastchunk._plan.results import new_result
from fastchunk.xarray import _internals as internals
from fastchunk.xarray._internals import indexing
from fastchunk.xarray._stored import H5netcdfValues, NetcdfFile, NetcdfValues, Values, ZarrValues
from fastchunk.xarray._unpacking import fused


class LazyArray(BackendArray):
    def __init__(self, values: Values, unpacking: Conversion, usual: Any) -> None:
        """`usual` is xarray's own lazy array, which gives the same as this one."""
        self.shape, self.dtype = usual.shape, usual.dtype
        self._values, self._unpacking, self._usual = values, unpacking, usual

    def __getitem__(self, key: Any) -> Any:
        query: Query
        if isinstance(key, indexing.VectorizedIndexer):
            if not all(isinstance(item, np.ndarray) for item in key.tuple):
                return self._usual.vindex[key].get_duck_array()
            query, shape = points_in(self.shape, key.tuple)
        else:
            query = Selection(key.tuple, self.shape)
            shape = query.shape
        try:
            result = self._read(query)
        except UnsupportedChunk as obstacle:
            result = str(obstacle)
        if isinstance(result, np.ndarray):
            return result.reshape(shape)
        if result is not None:
            log_fallback(self._values.name, result)
        return self._usual_part(key).get_duck_array()

    async def async_getitem(self, key: Any) -> Any:
        return await self._usual_part(key).async_get_duck_array()

    def _usual_part(self, key: Any) -> Any:
        return indexing.apply_indexer(self._usual, key)

    def _read(self, query: Query) -> NDArray[Any] | str | None:
        """Or the obstacle, or None if xarray's own engine had better do it."""
        if (source := self._values.source_for(query)) is None:
            return None
        if isinstance(encoding := source.encoding(), str):
            return encoding
        if source.shape != self.shape:
            return f"{source.shape} elements are stored of {self.shape}"
        ordered = Conversion(encoding.dtype).astype(self._values.dtype)
        conversion = Conversion(self.dtype, ordered.operations + self._unpacking.operations)
        out, is_zeroed = new_result(query.shape, self.dtype, source.order)
        if out.size:
            source.read(encoding, query, Destination(out, conversion.core, is_zeroed=is_zeroed))
        return out


def take_over(datasets: Iterable[Dataset]) -> None:
    files: dict[str, CachingFileManager[NetcdfFile]] = {}
    for dataset in datasets:
        for variable in dataset.variables.values():
            _take_over_variable(variable, files)
        if files:
            closers = [internals.closer_of(dataset), *(file.close for file in files.values())]
            dataset.set_close(partial(_call_each, closers))


def _take_over_variable(
    variable: "Variable[Any, Any]", files: dict[str, CachingFileManager[NetcdfFile]]
) -> None:
    backend, *layers = internals.layers_of(variable)
    if not layers or not _is_whole(layers[0]) or not backend.shape:
        return
    if (values := _values_of(backend, variable, files)) is None:
        return
    unpacking, usual, outer = Conversion(backend.dtype), layers[0], layers[1:]
    while outer and (more := fused(unpacking, outer[0])) is not None:
        unpacking, usual, outer = more, outer[0], outer[1:]
    ours = indexing.LazilyIndexedArray(LazyArray(values, unpacking, usual))
    internals.replace_layer(variable, outer, ours)


def _is_whole(layer: Any) -> bool:
    return type(layer) is indexing.LazilyIndexedArray and all(
        isinstance(item, slice) and item == slice(None) for item in layer.key.tuple
    )


def _values_of(
    backend: Any, variable: "Variable[Any, Any]", files: dict[str, CachingFileManager[NetcdfFile]]
) -> Values | None:
    if type(backend) is internals.ZarrArrayWrapper:
        return ZarrValues(backend)
    if backend.dtype.kind not in "iuf":
        return None
    if type(backend) is internals.H5NetCDFArrayWrapper:
        return H5netcdfValues(backend)
    if type(backend) is not internals.NetCDF4ArrayWrapper:
        return None
    if (path := internals.local_netcdf_file(backend)) is None or not os.path.isfile(path):
        return None
    if path not in files:
        files[path] = CachingFileManager(NetcdfFile, path, mode="rb", cache={})
        files[path].acquire()  # now, while the path still names the file that netCDF has open
    return NetcdfValues(backend, files[path], variable)


def _call_each(functions: list[Callable[[], None] | None]) -> None:
    for function in filter(None, functions):
        function()
