"""Puts fastchunk's lazy array in the place of xarray's, inside a variable."""

import uuid
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from xarray import Variable
from xarray.backends import BackendArray

from fastchunk._core import Cache, Selection
from fastchunk._datasets import xarray_internals as internals
from fastchunk._datasets.unpacking import fused
from fastchunk._parts.calculated import SlicedLeaf
from fastchunk._parts.composed import Converted
from fastchunk._parts.part import OpenFile, Part
from fastchunk._plan.boxes import Box
from fastchunk._plan.conversion import Unpacking
from fastchunk._plan.encoding import Shape
from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._plan.queries import Query, points_in
from fastchunk._sources.reader import Reader, left_to_caller
from fastchunk._sources.source import Source
from fastchunk._storage import kept
from fastchunk.xarray._part_arrays import PartArray
from fastchunk.xarray._replaced import CheckedArray
from fastchunk.xarray._settings import Settings
from fastchunk.xarray._values import Values, values_of, why_not_worth_it

Result = TypeVar("Result")


class LazyArray(BackendArray):
    _own_cache: Cache | None  # with the budget that the user has set
    _is_copy = False
    stored_chunks: Shape | None = None

    def __init__(
        self, name: str, values: Values, unpacking: Unpacking, usual: Any, settings: Settings
    ) -> None:
        """`usual` is xarray's own lazy array, which gives the same values as this one."""
        self.shape, self.dtype = usual.shape, usual.dtype
        self._name, self._values, self._unpacking, self._usual = name, values, unpacking, usual
        self.settings, self._own_cache = settings, None
        self._identity = uuid.uuid4().int if settings.chunk_cache else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_own_cache": None, "_is_copy": True}

    def describe(self) -> str:
        source = self._source()
        return source.describe(source.encoding())

    def use_part(self, use: Callable[[Part], Result]) -> Result:
        """Calls `use` with the same checks around it as a read has."""
        return self._values.read(lambda: use(Converted(_Stored(self), self._unpacking.conversion)))

    def __getitem__(self, key: Any) -> Any:
        query: Query
        if not isinstance(key, internals.VectorizedIndexer):
            query = Selection(key.tuple, self.shape)
            shape = query.shape
        elif any(isinstance(item, slice) for item in key.tuple):
            return self._read_through_xarray(key)
        else:
            query, shape = points_in(self.shape, key.tuple, self.settings.threads)
        result = self._read_natively(query)
        return self._read_through_xarray(key) if result is None else result.reshape(shape)

    async def async_getitem(self, key: Any) -> Any:
        return await internals.apply_indexer(self._usual, key).async_get_duck_array()

    def _read_through_xarray(self, key: Any) -> Any:
        return internals.apply_indexer(self._usual, key).get_duck_array()

    def _read_natively(self, query: Query) -> NDArray[Any] | None:
        try:
            return self._values.read(partial(self._read_source, query))
        except (NotNative, AttributeError) as obstacle:
            fall_back(lambda: self._name, NotNative(str(obstacle)), self.settings.strict)
            return None

    def _read_source(self, query: Query) -> NDArray[Any] | None:
        source, (threads, strict, budget) = self._source(), self.settings
        if budget and self._own_cache is None:
            make = partial(Cache, budget)  # The copies that dask unpickles share one cache.
            self._own_cache = kept.get(Cache, self._identity, make, linger=self._is_copy)
        cache = source.default_cache() if budget is None else self._own_cache
        reader = Reader(source, threads, strict, cache, left_to_caller, self._unpacking)
        values: NDArray[Any] | None = reader.read(query, None, self.dtype)
        return values

    def _source(self) -> Source:
        try:
            source = self._values.source()
        except AttributeError as error:
            raise NotNative(str(error)) from error
        if source.shape != self.shape:
            raise NotNative(f"{source.shape} elements are stored of {self.shape}")
        return source


class _Stored(SlicedLeaf):
    """A variable's values before they are unpacked."""

    def __init__(self, array: LazyArray) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array._unpacking.packed
        self.chunks = array.stored_chunks

    def __str__(self) -> str:
        return self._array._name

    def source(self, open_file: OpenFile) -> Source:
        return self._array._source()

    def read_slices(self, box: Box) -> NDArray[Any]:
        return np.asarray(internals.backend_behind(self._array._usual)[internals.BasicIndexer(box)])


def take_over(name: str, variable: "Variable[Any, Any]", settings: Settings) -> None:
    """Replaces the variable's lazy array with fastchunk's, including any unpacking it can do.

    It does nothing if the variable is already loaded, sliced or taken over. It only adds a check
    for a replaced file if the variable would not gain, and then also raises NotNative if fastchunk
    cannot read it.
    """
    array, *layers = internals.layers_of(variable)
    if not layers or not _is_whole(layers[0]) or isinstance(array, LazyArray | CheckedArray):
        return
    checked = None
    if internals.may_be_reopened(array):
        internals.replace_layer(variable, layers, checked := CheckedArray(name, array))
    if why_not_worth_it(array, variable.encoding, strict=settings.strict):
        return
    values = values_of(array, variable.encoding, checked)
    unpacking, usual, outer = Unpacking.none(array.dtype), layers[0], layers[1:]
    while outer and (more := fused(unpacking, outer[0])) is not None:
        unpacking, usual, outer = more, outer[0], outer[1:]
    ours = LazyArray(name, values, unpacking, usual, settings)
    chunks = variable.encoding.get("chunksizes") or variable.encoding.get("chunks")
    ours.stored_chunks = (
        tuple(chunks) if chunks and all(isinstance(n, int) for n in chunks) else None
    )
    internals.replace_layer(variable, outer, internals.LazilyIndexedArray(ours))


def describe(variable: "Variable[Any, Any]") -> str:
    """Says how the values are stored. Raises NotNative unless all of them are read natively."""
    if not (arrays := internals.backend_arrays_of(variable)):
        raise NotNative("its values are already in memory")
    for array in arrays:
        if not isinstance(array, LazyArray | PartArray):
            array = array.inner if isinstance(array, CheckedArray) else array
            if not why_not_worth_it(array, variable.encoding, strict=True):
                values_of(array, variable.encoding)  # This raises if no size would be native.
            reason = why_not_worth_it(array, variable.encoding, strict=False)
            raise NotNative(reason or 'it was not opened with engine="fastchunk"')
    first, *others = [array.describe() for array in arrays]
    return f"{first}; and {len(others)} more arrays" if others else str(first)


def _is_whole(layer: Any) -> bool:
    return type(layer) is internals.LazilyIndexedArray and all(
        isinstance(item, slice) and item == slice(None) for item in layer.key.tuple
    )
