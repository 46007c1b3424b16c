"""Any query, done by a source's own library. Libraries want rising indices, and few lists."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._core import Selection
from fastchunk._plan.queries import Boxes, Indices, Points, Query
from fastchunk._sources.source import Source


def read(source: Source, query: Query) -> NDArray[Any]:
    if 0 in query.shape:  # h5py fails on some empty selections
        return np.empty(query.shape, source.dtype)
    if isinstance(query, Points):
        return source.points_through_library(query.indices)
    if isinstance(query, Boxes):
        result = np.empty(query.shape, source.dtype)
        for box, place in query.one_by_one():
            result[place] = read(source, Selection(box, source.shape))
        return result

    items: list[slice | Indices] = []
    takes: dict[int, slice | Indices] = {}
    lists = 0
    for axis, item in enumerate(query.items):
        if not isinstance(item, np.ndarray):
            rising, takes[axis] = _rising(item)
            items.append(rising)
        elif (lists := lists + 1) <= source.most_lists:
            distinct, takes[axis] = np.unique(item, return_inverse=True)
            items.append(distinct)
        else:
            items.append(slice(int(item.min()), int(item.max()) + 1))
            takes[axis] = item - item.min()
    result = source.read_through_library(tuple(items))
    for axis, take in takes.items():
        if isinstance(take, np.ndarray):
            result = result.take(take, axis)
        elif take.step == -1:
            result = np.flip(result, axis).copy()
    return result.reshape(query.shape + result.shape[len(items) :])


def write(source: Source, selection: Selection, values: NDArray[Any]) -> None:
    """`values` has the selection's shape. Of two for one element, the later is kept."""
    lengths = [1 if isinstance(item, int) else len(item) for item in selection.items]
    values = values.reshape((*lengths, *source.dtype.shape))
    choices: list[list[tuple[slice | Indices, slice]]] = []
    lists = 0
    for axis, item in enumerate(selection.items):
        if not isinstance(item, np.ndarray):
            choices.append([_rising(item)])
            continue
        distinct, last = np.unique(item[::-1], return_index=True)
        values = values.take(len(item) - 1 - last, axis)
        if (lists := lists + 1) <= source.most_lists:
            choices.append([(distinct, slice(None))])
        else:
            singles = enumerate(distinct.tolist())
            choices.append([(slice(i, i + 1), slice(n, n + 1)) for n, i in singles])
    for choice in itertools.product(*choices):
        places: Any = (*(place for _, place in choice), ...)
        source.write_through_library(tuple(item for item, _ in choice), values[places])


def _rising(item: int | range) -> tuple[slice, slice]:
    """A rising slice of the same indices, and what restores their order."""
    if isinstance(item, int):
        return slice(item, item + 1), slice(None)
    rising = item if item.step > 0 else item[::-1]
    return slice(rising[0], rising[-1] + 1, rising.step), slice(None, None, np.sign(item.step))
