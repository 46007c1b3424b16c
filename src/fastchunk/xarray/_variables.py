"""Puts fastchunk's lazy array in the place of xarray's, inside a variable."""

from typing import Any

from numpy.typing import NDArray
from xarray import Variable
from xarray.backends import BackendArray

from fastchunk._core import Selection
from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._plan.queries import Query, points_in
from fastchunk._sources.reader import Reader
from fastchunk.xarray import _internals as internals
from fastchunk.xarray._unpacking import Unpacking, fused
from fastchunk.xarray._values import Values, values_of


class LazyArray(BackendArray):
    def __init__(self, name: str, values: Values, unpacking: Unpacking, usual: Any) -> None:
        """`usual` is xarray's own lazy array, which gives the same values as this one."""
        self.shape, self.dtype = usual.shape, usual.dtype
        self._name, self._values, self._unpacking, self._usual = name, values, unpacking, usual

    def __getitem__(self, key: Any) -> Any:
        query: Query
        if not isinstance(key, internals.VectorizedIndexer):
            query = Selection(key.tuple, self.shape)
            shape = query.shape
        elif any(isinstance(item, slice) for item in key.tuple):
            return self._read_through_xarray(key)
        else:
            query, shape = points_in(self.shape, key.tuple)
        result = self._read_natively(query)
        return self._read_through_xarray(key) if result is None else result.reshape(shape)

    async def async_getitem(self, key: Any) -> Any:
        return await internals.apply_indexer(self._usual, key).async_get_duck_array()

    def _read_through_xarray(self, key: Any) -> Any:
        result = internals.apply_indexer(self._usual, key).get_duck_array()
        self._values.after_read_by_library()
        return result

    def _read_natively(self, query: Query) -> NDArray[Any] | None:
        try:
            source = self._values.source()
            if source.shape != self.shape:
                raise NotNative(f"{source.shape} elements are stored of {self.shape}")
        except (NotNative, AttributeError) as obstacle:
            fall_back(lambda: self._name, NotNative(str(obstacle)))
            return None
        reader = Reader(source, rule=self._unpacking)
        if reader.prefers_library(query):
            return None
        return reader.read_natively(query, None, self.dtype)


def take_over(name: str, variable: "Variable[Any, Any]") -> None:
    """Raises NotNative, and changes nothing, if xarray must read this variable."""
    array, *layers = internals.layers_of(variable)
    if not layers or not _is_whole(layers[0]) or isinstance(array, LazyArray) or not array.shape:
        return
    if (values := values_of(array, variable.encoding)) is None:
        return
    unpacking, usual, outer = Unpacking.none(array.dtype), layers[0], layers[1:]
    while outer and (more := fused(unpacking, outer[0])) is not None:
        unpacking, usual, outer = more, outer[0], outer[1:]
    ours = internals.LazilyIndexedArray(LazyArray(name, values, unpacking, usual))
    internals.replace_layer(variable, outer, ours)


def _is_whole(layer: Any) -> bool:
    return type(layer) is internals.LazilyIndexedArray and all(
        isinstance(item, slice) and item == slice(None) for item in layer.key.tuple
    )
