"""The write behind every entry point. It uses the core if it can, or else the array's library."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.conversion import converting
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._plan.queries import Points
from fastchunk._sources import libraries
from fastchunk._sources.source import Encoded, LibraryArray


def evaluated(values: Any) -> Any:
    """Turns a lazy array into NumPy's. Call this before taking h5py's lock.

    A dask array may read HDF5 on other threads, which would wait for that lock for ever.
    """
    is_lazy = hasattr(values, "__array__") and not isinstance(values, np.ndarray | np.generic)
    return np.asarray(values) if is_lazy else values


def write(
    array: LibraryArray,
    query: _core.Selection | Points,
    values: Any,
    threads: int | None = None,
    strict: bool = False,
    by_library: Callable[[LibraryArray, Any, NDArray[Any]], None] | None = libraries.write,
) -> bool:
    """Returns True if the core did the write. Without `by_library`, nothing else does.

    If an element is selected twice, the later value is kept.
    """
    array.require_writable()
    given, shape = array.assignable(values), query.shape + array.dtype.shape
    while given.ndim > len(shape) and len(given) == 1:  # NumPy allows extra leading axes.
        given = given[0, ...]
    spread = given if given.shape == shape else np.broadcast_to(given, shape)
    if strict or isinstance(query, Points) or not array.is_write_faster_by_library(query):
        try:
            encoding = array.encoding()
            array.require_native_write(given.dtype)
            encodable, conversion = for_encoding(array, encoding, given, shape)
            if encodable.size:
                array.write(encoding, query, encodable, conversion, threads)
            return True
        except NotNative as obstacle:
            fall_back(array.name, obstacle, strict)
    if by_library is not None and spread.size:
        by_library(array, query, spread)
    return False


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
