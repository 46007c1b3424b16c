"""Reads and writes any query through the array's own library (zarr or h5py).

Queries are rewritten to suit the library, which needs increasing indices and may limit how many
axes are indexed by a list.
"""

import itertools
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fastchunk._core import Selection
from fastchunk._plan.conversion import DType, are_real
from fastchunk._plan.encoding import Shape
from fastchunk._plan.queries import Boxes, Indices, Points, Query
from fastchunk._sources.source import Items, LibraryArray


class Indexable(Protocol):
    shape: Shape
    dtype: DType
    most_lists: int

    def read_through_library(self, items: Items) -> NDArray[Any]: ...

    def points_through_library(self, indices: tuple[Indices, ...]) -> NDArray[Any]: ...


def read(array: LibraryArray, query: Query, out: NDArray[Any] | None, dtype: DType) -> NDArray[Any]:
    if out is None and dtype == array.dtype:
        return read_as_stored(array, query)
    if out is None and are_real(dtype, array.dtype):
        out = np.empty(query.shape, dtype, array.order)
    if out is not None and array.read_into_through_library(query, out):
        return out
    return array.converted(read_as_stored(array, query), out, dtype)


def read_as_stored(array: Indexable, query: Query) -> NDArray[Any]:
    if 0 in (shape := query.shape):  # h5py fails on some empty selections.
        return np.empty(shape, array.dtype)
    if isinstance(query, Points):
        return array.points_through_library(query.indices)
    if isinstance(query, Boxes):
        result = np.empty(shape, array.dtype)
        for box, place in query.one_by_one():
            result[place] = read_as_stored(array, Selection(box, array.shape))
        return result
    # A scalar takes the path below, because the library would return it without its dtype.
    if shape and (key := query.basic_key):
        return array.read_through_library(key)

    items: list[slice | Indices] = []
    takes: dict[int, slice | Indices] = {}
    lists = 0
    for axis, item in enumerate(query.items):
        if not isinstance(item, np.ndarray):
            rising, takes[axis] = _rising(item)
            items.append(rising)
        elif (lists := lists + 1) <= array.most_lists:
            distinct, takes[axis] = np.unique(item, return_inverse=True)
            items.append(distinct)
        else:
            items.append(slice(int(item.min()), int(item.max()) + 1))
            takes[axis] = item - item.min()
    result = array.read_through_library(tuple(items))
    for axis, take in takes.items():
        if isinstance(take, np.ndarray):
            result = result.take(take, axis)
        elif take.step == -1:
            result = np.flip(result, axis).copy()
    return result.reshape(shape + result.shape[len(items) :])


def write(array: LibraryArray, selection: Selection | Points, values: NDArray[Any]) -> None:
    """Writes `values`, which must have the selection's shape.

    If an element is selected twice, the later value is kept.
    """
    if isinstance(selection, Points):
        backwards = np.stack(selection.indices, axis=1)[::-1]
        distinct, last = np.unique(backwards, axis=0, return_index=True)
        return array.write_points_through_library(tuple(distinct.T), values[::-1][last])
    if (key := selection.basic_key) and not array.dtype.hasobject and values.ndim:
        return array.write_through_library(key, values)
    lengths = [1 if isinstance(item, int) else len(item) for item in selection.items]
    values = values.reshape((*lengths, *array.dtype.shape))
    choices: list[list[tuple[slice | Indices, slice]]] = []
    lists = 0
    for axis, item in enumerate(selection.items):
        if not isinstance(item, np.ndarray):
            choices.append([_rising(item)])
            continue
        distinct, last = np.unique(item[::-1], return_index=True)
        values = values.take(len(item) - 1 - last, axis)
        if (lists := lists + 1) <= array.most_lists:
            choices.append([(distinct, slice(None))])
        else:
            singles = enumerate(distinct.tolist())
            choices.append([(slice(i, i + 1), slice(n, n + 1)) for n, i in singles])
    for choice in itertools.product(*choices):
        places: Any = (*(place for _, place in choice), ...)
        array.write_through_library(tuple(item for item, _ in choice), values[places])
    return None


def _rising(item: int | range) -> tuple[slice, slice]:
    """Returns the indices as an increasing slice, and a second slice that restores their order."""
    if isinstance(item, int):
        return slice(item, item + 1), slice(None)
    rising = item if item.step > 0 else item[::-1]
    return slice(rising[0], rising[-1] + 1, rising.step), slice(None, None, np.sign(item.step))
