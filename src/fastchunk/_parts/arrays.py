"""Leaves for the arrays that users hand over."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._parts.part import Leaf, OpenFile, as_array
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Points, Query
from fastchunk._sources import libraries
from fastchunk._sources.adapt import new_source
from fastchunk._sources.mosaic.hyperslabs import as_index
from fastchunk._sources.mosaic.mosaic import ranges_of
from fastchunk._sources.source import LibraryArray, Source


class ArrayPart(Leaf):
    """An array that its library has open. `dtype` may differ from the array's in its form."""

    def __init__(self, given: Any, dtype: DType | None = None) -> None:
        self.array: LibraryArray = given if isinstance(given, LibraryArray) else new_source(given)
        self.shape, self.chunks = self.array.shape, self.array.chunks
        self.dtype = self.array.dtype if dtype is None else dtype
        self.is_in_local_files = self.array.is_in_local_files(to_write=False)

    def __reduce__(self) -> Any:
        return type(self), (self.array.recipe(), self.dtype)

    def __str__(self) -> str:
        return self.array.name()

    def encoding(self) -> Encoding | None:
        try:
            return self.array.encoding()
        except NotNative:
            return None

    def source(self, open_file: OpenFile) -> Source:
        return self.array

    def by_library(self, query: Query, open_file: OpenFile, threads: int | None) -> NDArray[Any]:
        return libraries.read(self.array, query, None, self.dtype)


class MemoryPart(Leaf):
    def __init__(self, values: NDArray[Any]) -> None:
        self.values, self.shape, self.dtype = values, values.shape, values.dtype

    def by_library(self, query: Query, open_file: OpenFile, threads: int | None) -> NDArray[Any]:
        if isinstance(query, Points):
            return np.asarray(self.values[query.indices])
        axes = ranges_of(query)  # type: ignore[arg-type]
        key: Any = [as_index(axis) if isinstance(axis, range) else slice(None) for axis in axes]
        values: NDArray[Any] = self.values[(*key, ...)]
        for nth, axis in enumerate(axes):
            values = values if isinstance(axis, range) else values.take(as_array(axis), nth)
        return values.reshape(query.shape)


def part_for(given: Any) -> Leaf:
    return MemoryPart(np.asarray(given)) if isinstance(given, np.ndarray) else ArrayPart(given)
