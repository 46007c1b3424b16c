"""Reads and assigns by NumPy's indexing rules.

One NumPy integer array for each axis selects points. An ambiguous key, such as two lists, raises
SelectionError, because it could mean either points or a selection along each axis on its own.
"""

from typing import Any

import numpy as np

from fastchunk._core import Selection, SelectionError, is_basic_key
from fastchunk._plan.encoding import Shape
from fastchunk._plan.queries import points_in
from fastchunk._sources.reader import Reader
from fastchunk._sources.source import LibraryArray
from fastchunk._sources.writer import write

_BASIC = frozenset((int, slice, type(...)))


def index_as_numpy(reader: Reader[LibraryArray], key: Any) -> Any:
    items = key if isinstance(key, tuple) else (key,)
    is_basic = is_basic_key(items)
    result = (
        reader.read(Selection(items, reader.source.shape)) if is_basic else _read(reader, items)
    )
    return result if result.ndim or any(item is ... for item in items) else result[()]


def _read(reader: Reader[LibraryArray], items: tuple[Any, ...]) -> Any:
    shape = reader.source.shape
    if _BASIC.issuperset(map(type, items)):
        return reader.read(Selection(items, shape))
    if _are_points(items, shape):
        points, result_shape = points_in(shape, items, reader.threads)
        return reader.read(points).reshape(result_shape + reader.source.dtype.shape)
    return _index_with_arrays(reader, items)


def assign_as_numpy(reader: Reader[LibraryArray], key: Any, values: Any) -> None:
    array, threads, strict = reader.source, reader.threads, reader.strict
    shape = array.shape
    items = key if isinstance(key, tuple) else (key,)
    if len(items) == 1 and len(shape) > 1 and np.shape(items[0]) == shape:
        mask = np.asarray(items[0])
        items = mask.nonzero() if mask.dtype == bool else items
    if _are_points(items, shape):
        points, spread = points_in(shape, items, threads)
        given = np.broadcast_to(array.assignable(values), spread + array.dtype.shape)
        flat = given.reshape(points.shape + array.dtype.shape)
        write(array, points, flat, threads, strict)
        return
    if any(item is None for item in items):
        raise SelectionError("None cannot be used in an assignment")
    selection = Selection(tuple(_checked(items)[0]), shape)
    write(array, selection, values, threads, strict)


def _are_points(items: tuple[Any, ...], shape: Shape) -> bool:
    """True if each axis has an integer or a NumPy integer array, and at least two have arrays.

    `np.nonzero` gives such keys. Python lists do not count, because people often mean them to
    select along each axis on its own.
    """
    arrays = [item for item in items if not isinstance(item, int | np.integer)]
    return (
        len(items) == len(shape)
        and len(arrays) > 1
        and all(isinstance(item, np.ndarray) and item.dtype.kind in "iu" for item in arrays)
    )


def _checked(key: tuple[Any, ...]) -> tuple[list[Any], list[int], list[int]]:
    """Raises SelectionError if the key is ambiguous, or has an item that is not an index.

    Returns the key's items, the positions of those that NumPy calls advanced indices, and the
    positions of the lists among them.
    """
    items = [i if i is None or type(i) in _BASIC else np.asarray(i) for i in key]
    advanced = [n for n, item in enumerate(items) if isinstance(item, int | np.ndarray)]
    lists = [n for n in advanced if np.ndim(items[n])]
    if len(lists) > 1 or (lists and advanced[-1] - advanced[0] >= len(advanced)):
        raise SelectionError(
            "NumPy takes two lists, or an integer apart from a list, for points: use `points` or "
            "a NumPy array for each axis. `read` and `write` select along each axis on its own"
        )
    if any(np.asarray(items[n]).dtype.kind not in "iub" and np.size(items[n]) for n in advanced):
        raise SelectionError("only integers, slices, `...`, None, lists and masks are indices")
    return items, advanced, lists


def _index_with_arrays(reader: Reader[LibraryArray], key: tuple[Any, ...]) -> Any:
    shape = reader.source.shape
    items, advanced, lists = _checked(key)
    listed: Any = items[lists[0]] if lists else np.empty(0)
    if listed.dtype == bool and listed.ndim > 1:
        return _index_with_mask(reader, items, listed)

    flat = tuple(i.ravel() if i is listed else i for i in items if i is not None)
    result = reader.read(Selection(flat, shape))
    # Only reshaping remains: add an axis for each None, and restore the shape of a multidimensional
    # index array.
    kept = [i for n, i in enumerate(items) if n in lists or n not in advanced]
    result = result[(*(i if i is None or i is ... else slice(None) for i in kept),)]
    if listed.ndim <= 1:
        return np.asarray(result)
    nth = next(n for n, item in enumerate(kept) if item is listed)
    after_ellipsis = any(item is ... for item in kept[:nth])
    axis = result.ndim - (len(kept) - nth) if after_ellipsis else nth
    return result.reshape(result.shape[:axis] + listed.shape + result.shape[axis + 1 :])


def _index_with_mask(reader: Reader[LibraryArray], items: list[Any], mask: Any) -> Any:
    """Reads a key that has a multidimensional mask, by turning the whole key into points.

    The mask, each slice and each None give the result one axis. An integer gives it none.
    """
    shape = reader.source.shape
    named = sum(i is not None and i is not ... for i in items) + mask.ndim - 1
    rest = [slice(None)] * (len(shape) - named)
    at = next((n for n, item in enumerate(items) if item is ...), len(items))
    items = items[:at] + rest + items[at + 1 :]
    if named > len(shape) or any(item is ... for item in items):
        raise SelectionError(f"the key does not fit an array of {len(shape)} axes")
    indices: list[Any] = []
    kept = [item for item in items if item is None or item is mask or isinstance(item, slice)]
    later = len(kept)
    for item in items:
        later -= any(item is one for one in kept)
        if item is mask:
            if mask.shape != shape[len(indices) :][: mask.ndim]:
                raise SelectionError(f"a mask of {mask.shape} does not fit an array of {shape}")
            indices += [axis.reshape(-1, *[1] * later) for axis in mask.nonzero()]
        elif isinstance(item, slice):
            indices.append(np.arange(*item.indices(shape[len(indices)])).reshape(-1, *[1] * later))
        elif item is not None:
            indices.append(item)
    points, result_shape = points_in(shape, indices, reader.threads)
    return reader.read(points).reshape((1,) * (len(kept) - len(result_shape)) + result_shape)
