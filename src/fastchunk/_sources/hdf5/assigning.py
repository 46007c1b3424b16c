"""h5py's rules for the values of an assignment."""

import itertools
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from fastchunk._plan.conversion import DType
from fastchunk._sources.source import Items


def assignable(values: Any, dtype: DType) -> NDArray[Any]:
    if isinstance(element := h5py.check_vlen_dtype(dtype), np.dtype):
        return _as_rows(values, element, dtype)
    if isinstance(values, np.ndarray):
        return np.asarray(values)
    if dtype.kind == "S" and h5py.check_string_dtype(dtype).encoding == "utf-8":
        given = np.asarray(values)
        values = np.char.encode(given, "utf-8") if given.dtype.kind == "U" else given
    return np.asarray(values, dtype.base)


def assign(dataset: h5py.Dataset, items: Items, values: NDArray[Any]) -> None:
    if not isinstance(h5py.check_vlen_dtype(dataset.dtype), np.dtype):
        dataset[items] = values
        return
    # h5py takes rows of equal length for an axis more, unless they come one by one.
    axes = [np.arange(n)[item].tolist() for item, n in zip(items, dataset.shape, strict=True)]
    for index, row in zip(itertools.product(*axes), values.flat, strict=True):
        dataset[index] = row


def _as_rows(values: Any, element: DType, dtype: DType) -> NDArray[Any]:
    """For elements of variable length, the last axis of numbers makes one element."""
    try:
        numbers = np.atleast_1d(np.asarray(values, element))
    except (TypeError, ValueError):  # the rows differ in length
        rows = [_as_rows(row, element, dtype) for row in values]
        return np.stack(rows).view(dtype)
    packed = np.empty(numbers.shape[:-1], dtype)
    for index in np.ndindex(packed.shape):
        packed[index] = numbers[index]
    return packed
