"""The writer behind every entry point. It uses the core if it can, or else the array's library."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.conversion import converting
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._plan.queries import Points, Query
from fastchunk._sources import libraries
from fastchunk._sources.source import Encoded, LibraryArray


def evaluated(values: Any) -> Any:
    """Turns a lazy array into NumPy's. Call this before taking h5py's lock.

    A dask array may read HDF5 on other threads, which would wait for that lock for ever.
    """
    is_lazy = hasattr(values, "__array__") and not isinstance(values, np.ndarray | np.generic)
    return np.asarray(values) if is_lazy else values


def write_to(
    array: LibraryArray, selection: _core.Selection, values: Any, threads: int | None, strict: bool
) -> None:
    array.require_writable()
    given, shape = array.assignable(values), selection.shape + array.dtype.shape
    while given.ndim > len(shape) and len(given) == 1:  # NumPy allows extra leading axes.
        given = given[0, ...]
    spread = given if given.shape == shape else np.broadcast_to(given, shape)
    is_left = not strict and array.is_write_faster_by_library(selection)
    if (is_left or not write_natively(array, selection, given, threads, strict)) and spread.size:
        libraries.write(array, selection, spread)


def write_points(
    array: LibraryArray, points: Points, values: NDArray[Any], threads: int | None, strict: bool
) -> None:
    """Writes one value to each point. If a point is repeated, the later value is kept."""
    array.require_writable()
    if len(values) and not write_natively(array, points, values, threads, strict):
        backwards = np.stack(points.indices, axis=1)[::-1]
        distinct, last = np.unique(backwards, axis=0, return_index=True)
        array.write_points_through_library(tuple(distinct.T), values[::-1][last])


def write_natively(
    array: LibraryArray, query: Query, given: NDArray[Any], threads: int | None, strict: bool
) -> bool:
    """Writes with the core, or returns False if the library must do the write.

    `given` must broadcast to the query's shape.
    """
    try:
        encoding = array.encoding()
        array.require_native_write(given.dtype)
        values, conversion = for_encoding(array, encoding, given, query.shape + array.dtype.shape)
        if values.size:
            array.write(encoding, query, values, conversion, threads)
    except NotNative as obstacle:
        fall_back(array.name, obstacle, strict)
        return False
    return True


def for_encoding(
    source: Encoded, encoding: Encoding, given: NDArray[Any], shape: Shape
) -> tuple[NDArray[Any], _core.Conversion]:
    """Returns the values, broadcast to `shape`, and the conversion that the core must apply.

    Raises NotNative if the core cannot encode these chunks.
    """
    encoding.require_encodable()
    if (conversion := converting(given.dtype, encoding.dtype, source.rule)) is None:
        source.convert(given, converted := np.empty_like(given, encoding.dtype))
        return for_encoding(source, encoding, converted, shape)
    return np.broadcast_to(given, shape), conversion
