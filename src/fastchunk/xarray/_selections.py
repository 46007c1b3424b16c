"""Finds the stored array behind a variable, however it has been selected or transposed."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastchunk._datasets import xarray_internals as internals
from fastchunk._parts.calculated import SlicedLeaf
from fastchunk._parts.part import Part
from fastchunk._plan.boxes import Box
from fastchunk._sources.mosaic.hyperslabs import as_index, as_range_if_even
from fastchunk.xarray._part_arrays import PartArray
from fastchunk.xarray._replaced import CheckedArray
from fastchunk.xarray._settings import Settings
from fastchunk.xarray._variables import LazyArray

Result = TypeVar("Result")


class Selected(NamedTuple):
    array: "LazyArray | PartArray | _ReadByXarray"
    key: tuple[Any, ...]  # It selects along each stored axis on its own.
    dims: tuple[Any, ...]  # the variable's, in the stored order

    @property
    def settings(self) -> Settings:
        return self.array.settings

    def use(self, use: Callable[[Part], Result]) -> Result:
        return self.array.use_part(use)


class _ReadByXarray(SlicedLeaf):
    """A variable that the engine has left to netCDF. It is read in slabs, and never kept."""

    settings = Settings(threads=1)

    def __init__(self, variable: Any) -> None:
        self._variable, self.shape, self.dtype = variable, variable.shape, variable.dtype

    def use_part(self, use: Callable[[Part], Result]) -> Result:
        return use(self)

    def read_slices(self, box: Box) -> NDArray[Any]:
        return np.asarray(self._variable[box].values)


def selected_in(variable: Any) -> Selected | None:
    """Returns None if the values are in memory, or are not the engine's as they are decoded."""
    array, *layers = internals.layers_of(variable)
    wrappers = internals.MemoryCachedArray, internals.CopyOnWriteArray
    layers = [layer for layer in layers if type(layer) not in wrappers]
    if variable.dtype.kind not in "biuf" or not variable.size or not variable.ndim:
        return None
    if isinstance(array, CheckedArray):
        return Selected(_ReadByXarray(variable), (...,), variable.dims)
    if not isinstance(array, LazyArray | PartArray) or len(layers) != 1:
        return None
    if type(layers[0]) is internals.LazilyIndexedArray:
        return Selected(array, layers[0].key.tuple, variable.dims)
    if type(layers[0]) is not internals.LazilyVectorizedIndexedArray:
        return None
    return _from_points(array, layers[0].key.tuple, variable)


def _from_points(array: Any, indices: Any, variable: Any) -> Selected | None:
    """xarray transposes with an array of indices for each stored axis.

    That is a selection along each axis if every such array varies along its own dimension alone.
    """
    key: list[Any] = []
    dims: list[Any] = []
    for axis in indices:
        varying = [n for n in range(axis.ndim) if not (axis == axis.take([0], n)).all()]
        if len(varying) > 1 or (varying and variable.dims[varying[0]] in dims):
            return None
        line: Any = [slice(None) if n in varying else 0 for n in range(axis.ndim)]
        own = axis[tuple(line)] % array.shape[len(key)]
        key.append(as_index(as_range_if_even(own)) if varying else int(own))
        dims += [variable.dims[n] for n in varying]
    is_whole = all(dim in dims or length == 1 for dim, length in variable.sizes.items())
    return Selected(array, tuple(key), tuple(dims)) if is_whole else None
