"""Translates h5py's keys into queries."""

from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5r

from fastchunk._core import Selection, is_basic_key
from fastchunk._plan.encoding import Shape
from fastchunk._plan.queries import Query, points_in


def selection_for(key: Any, shape: Shape) -> Selection | None:
    """Returns the key as a Selection, or None if the key is to be left to h5py.

    h5py allows at most one list, whose indices must increase. Empty selections, negative indices in
    a list, and Python lists of booleans are also left to h5py.
    """
    items = key if isinstance(key, tuple) else (key,)
    try:
        if not (is_basic_key(items) or _has_one_rising_list(items)):
            return None
        selection = Selection(items, shape)
    except (IndexError, TypeError, ValueError):
        return None
    return None if 0 in selection.shape else selection


def _has_one_rising_list(items: tuple[Any, ...]) -> bool:
    given, *others = [item for item in items if not is_basic_key((item,))]
    if others or type(given) not in (list, np.ndarray):
        return False
    if (listed := np.asarray(given)).ndim != 1 or listed.dtype.kind not in "biu":
        return False
    if listed.dtype == bool:
        return type(given) is np.ndarray
    return not ((listed < 0).any() or (listed[1:] <= listed[:-1]).any())


def query_around(key: Any, dataset: h5d.DatasetID, shape: Shape) -> Query | None:
    """Returns a query that includes what h5py reads for the key, or None if it reads nothing."""
    items = [i for i in (key if isinstance(key, tuple) else (key,)) if not isinstance(i, str)]
    only = items[0] if len(items) == 1 else None
    query: Query
    try:
        if isinstance(only, h5r.RegionReference):
            firsts, lasts = h5r.get_region(only, dataset).get_select_bounds()
            query = Selection(tuple(map(slice, firsts, np.add(lasts, 1))), shape)
        elif isinstance(only, np.ndarray) and only.dtype == bool and only.shape == shape:
            query = points_in(shape, only.nonzero(), None)[0]
        else:
            query = Selection(tuple(_plain(item, items, shape) for item in items), shape)
    except (IndexError, TypeError, ValueError):
        return None
    return None if 0 in query.shape else query


def _plain(item: Any, items: list[Any], shape: Shape) -> Any:
    if not isinstance(item, h5py.MultiBlockSlice):
        return item
    nth = next(n for n, other in enumerate(items) if other is item)
    axis = nth - len(items) if any(other is ... for other in items[:nth]) else nth
    start, stride, count, block = item.indices(shape[axis])
    return (start + stride * np.arange(count)[:, None] + np.arange(block)).ravel()
