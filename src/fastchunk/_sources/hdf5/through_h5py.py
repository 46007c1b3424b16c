"""Reads, conversions and assignments that h5py does, or that follow its rules."""

import itertools
import math
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5s, h5t
from numpy.typing import NDArray

from fastchunk._core import Selection
from fastchunk._plan.conversion import DType, are_real
from fastchunk._plan.queries import Indices, Query
from fastchunk._sources.source import Items

# h5py copies broadcast values before it writes them, so it is given this many bytes at a time.
_BROADCAST_BYTES = 8 * 1024 * 1024


def read_into(
    dataset: h5d.DatasetID, dtype: DType, query: Query, out: NDArray[Any], *, may_leave_gaps: bool
) -> bool:
    """Has HDF5 read straight into `out`. Returns False, having read nothing, if it cannot."""
    is_alike = (out.dtype == dtype and not dtype.hasobject) or are_real(out.dtype, dtype)
    if not (is_alike and out.flags.carray and isinstance(query, Selection) and query.basic_key):
        return False
    ranges = [range(i, i + 1) if isinstance(i, int) else i for i in query.items]
    start, count, step = zip(*((r[0], len(r), getattr(r, "step", 1)) for r in ranges), strict=True)
    space = dataset.get_space()
    space.select_hyperslab(start, count, step)
    if may_leave_gaps:
        out[...] = np.zeros((), out.dtype)
    dataset.read(h5s.create_simple(count), space, out)
    return True


def read_points(dataset: h5d.DatasetID, dtype: DType, points: Indices) -> NDArray[Any]:
    space, values = dataset.get_space(), np.zeros(len(points), dtype)
    space.select_elements(points.astype(np.uint64))
    dataset.read(h5s.create_simple((len(points),)), space, values, h5t.py_create(dtype))
    return values


def write_box(dataset: h5d.DatasetID, dtype: DType, items: Items, values: NDArray[Any]) -> bool:
    """Writes a box of numbers with h5py's low-level API, which skips h5py's parsing of the key.

    Returns False, having written nothing, unless the key has only integers and slices of step 1,
    and the values are C-contiguous real numbers that fill the box.
    """
    if not (items and values.flags.c_contiguous and are_real(dtype, values.dtype)):
        return False
    start, count = [], []
    for item in items:
        if type(item) is int:
            start.append(item)
            count.append(1)
        elif type(item) is slice and item.step == 1:
            start.append(item.start)
            count.append(item.stop - item.start)
        else:
            return False
    if math.prod(count) != values.size:
        return False
    space = dataset.get_space()
    space.select_hyperslab(tuple(start), tuple(count))
    dataset.write(h5s.create_simple(tuple(count)), space, values)
    return True


def write_points(dataset: h5d.DatasetID, points: Indices, values: NDArray[Any]) -> None:
    space = dataset.get_space()
    space.select_elements(points.astype(np.uint64))
    dataset.write(h5s.create_simple((len(points),)), space, np.ascontiguousarray(values))


def convert(values: NDArray[Any], out: NDArray[Any]) -> None:
    """Converts by HDF5's rules: numbers saturate, and the fields of records match by name."""
    if values.dtype != out.dtype and values.dtype.names and out.dtype.names:
        for name in set(out.dtype.names) & set(values.dtype.names):
            convert(values[name], out[name])
    elif values.dtype != out.dtype and are_real(values.dtype, out.dtype):
        room = np.empty(values.size * max(values.itemsize, out.itemsize), np.uint8)
        room[: values.nbytes].view(values.dtype).reshape(values.shape)[...] = values
        h5t.convert(h5t.py_create(values.dtype), h5t.py_create(out.dtype), values.size, room)
        out[...] = room[: out.nbytes].view(out.dtype).reshape(out.shape)
    else:
        np.copyto(out, values, casting="unsafe")


def assignable(values: Any, dtype: DType) -> NDArray[Any]:
    if dtype.hasobject and isinstance(element := h5py.check_vlen_dtype(dtype), np.dtype):
        return _as_rows(values, element, dtype)
    if isinstance(values, np.ndarray):
        return np.asarray(values)
    if dtype.kind == "S" and h5py.check_string_dtype(dtype).encoding == "utf-8":
        given = np.asarray(values)
        values = np.char.encode(given, "utf-8") if given.dtype.kind == "U" else given
    return np.asarray(values, dtype.base)


def assign(dataset: h5py.Dataset, dtype: DType, items: Items, values: NDArray[Any]) -> None:
    if dtype.hasobject and isinstance(h5py.check_vlen_dtype(dtype), np.dtype):
        # Assign the rows one by one, or h5py would treat rows of equal length as another axis.
        axes = [np.arange(n)[item].tolist() for item, n in zip(items, dataset.shape, strict=True)]
        for index, row in zip(itertools.product(*axes), values.flat, strict=True):
            dataset[index] = row
    elif values.nbytes > _BROADCAST_BYTES and 0 in values.strides and values.size > 1:
        _assign_in_halves(dataset, dtype, items, values)
    else:
        dataset[items] = values


def _assign_in_halves(
    dataset: h5py.Dataset, dtype: DType, items: Items, values: NDArray[Any]
) -> None:
    """Assigns the values in two halves.

    They are split along the first axis longer than 1, so that each half is contiguous on disk.
    """
    kept = [axis for axis, item in enumerate(items) if not isinstance(item, int)]
    nth = next(n for n, length in enumerate(values.shape) if length > 1)
    if nth >= len(kept):  # That axis lies within one element.
        dataset[items] = values
        return
    axis, middle = kept[nth], values.shape[nth] // 2
    item: Any = items[axis]
    indices = range(*item.indices(item.stop)) if isinstance(item, slice) else item
    for half in (slice(middle), slice(middle, None)):
        part = indices[half]
        key = slice(part[0], part[-1] + 1, part.step) if isinstance(part, range) else part
        place = (*items[:axis], key, *items[axis + 1 :])
        assign(dataset, dtype, place, values[(*[slice(None)] * nth, half)])


def _as_rows(values: Any, element: DType, dtype: DType) -> NDArray[Any]:
    """Packs `values` into an array of variable-length elements.

    Each row along the last axis of the numbers becomes one element.
    """
    try:
        numbers = np.atleast_1d(np.asarray(values, element))
    except (TypeError, ValueError):  # The rows differ in length.
        rows = [_as_rows(row, element, dtype) for row in values]
        return np.stack(rows).view(dtype)
    packed = np.empty(numbers.shape[:-1], dtype)
    for index in np.ndindex(packed.shape):
        packed[index] = numbers[index]
    return packed
