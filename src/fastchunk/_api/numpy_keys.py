"""Indexing by NumPy's rules, as far as they agree with a selection's."""

from typing import Any

import numpy as np

from fastchunk._core import Selection, SelectionError
from fastchunk._plan.queries import points_in
from fastchunk._sources.reader import Reader
from fastchunk._sources.source import LibraryArray

_BASIC = frozenset((int, slice, type(...)))


def index_as_numpy(reader: Reader[LibraryArray], key: Any) -> Any:
    items = key if isinstance(key, tuple) else (key,)
    if _BASIC.issuperset(map(type, items)):
        result = reader.read(Selection(items, reader.source.shape))
    else:
        result = _index_with_arrays(reader, items)
    return result if result.ndim or any(item is ... for item in items) else result[()]


def _index_with_arrays(reader: Reader[LibraryArray], key: tuple[Any, ...]) -> Any:
    shape = reader.source.shape
    items = [i if i is None or type(i) in _BASIC else np.asarray(i) for i in key]
    advanced = [n for n, item in enumerate(items) if isinstance(item, int | np.ndarray)]
    lists = [n for n in advanced if np.ndim(items[n])]
    if len(lists) > 1 or (lists and advanced[-1] - advanced[0] >= len(advanced)):
        raise SelectionError(
            "NumPy takes two lists, or an integer apart from a list, for points: use `points` for "
            "that, or `read` to select along each axis on its own"
        )
    if any(np.asarray(items[n]).dtype.kind not in "iub" and np.size(items[n]) for n in advanced):
        raise SelectionError("only integers, slices, `...`, None, lists and masks are indices")
    listed: Any = items[lists[0]] if lists else np.empty(0)
    if listed.dtype == bool and listed.ndim > 1:
        return _index_with_mask(reader, items, listed)

    flat = tuple(i.ravel() if i is listed else i for i in items if i is not None)
    result = reader.read(Selection(flat, shape))
    # What remains is a matter of shape: new axes, and a list that has several.
    kept = [i for n, i in enumerate(items) if n in lists or n not in advanced]
    result = result[(*(i if i is None or i is ... else slice(None) for i in kept),)]
    if listed.ndim <= 1:
        return np.asarray(result)
    nth = next(n for n, item in enumerate(kept) if item is listed)
    after_ellipsis = any(item is ... for item in kept[:nth])
    axis = result.ndim - (len(kept) - nth) if after_ellipsis else nth
    return result.reshape(result.shape[:axis] + listed.shape + result.shape[axis + 1 :])


def _index_with_mask(reader: Reader[LibraryArray], items: list[Any], mask: Any) -> Any:
    """A mask of several axes selects points. Each item has its own axis of the result, or none."""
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
    points, result_shape = points_in(shape, indices)
    return reader.read(points).reshape((1,) * (len(kept) - len(result_shape)) + result_shape)
