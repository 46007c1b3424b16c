"""Selections, reduced to what is picked along each axis."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastchunk._errors import SelectionError

Integers = range | NDArray[np.int64]


class Picks(NamedTuple):
    """Index `indices[i]` goes to `positions[i]` of the result. Indices never fall."""

    indices: Integers
    positions: Integers

    @classmethod
    def of_range(cls, indices: range) -> "Picks":
        positions = range(len(indices))
        return cls(indices, positions) if indices.step > 0 else cls(indices[::-1], positions[::-1])

    @classmethod
    def of_array(cls, indices: NDArray[np.int64]) -> "Picks":
        order = np.argsort(indices, kind="stable")
        return cls(_as_range_if_even(indices[order]), _as_range_if_even(order))

    def chunks(self, length: int) -> Integers:
        """The coordinates of the chunks, of this length, that hold a pick."""
        indices = self.indices
        if isinstance(indices, range) and indices and indices.step <= length:
            return range(indices[0] // length, indices[-1] // length + 1)
        return np.unique(as_array(indices) // length)


def as_array(values: Integers) -> NDArray[np.int64]:
    return np.arange(values.start, values.stop, values.step) if type(values) is range else values


def _as_range_if_even(values: NDArray[np.int64]) -> Integers:
    """Evenly spaced picks become long copies; listed ones are copied one by one."""
    if len(values) == 0:
        return range(0)
    first, step = int(values[0]), int(values[1] - values[0]) if len(values) > 1 else 1
    if step != 0 and (np.diff(values) == step).all():
        return range(first, first + len(values) * step, step)
    return values


class Selection:
    """Integers, slices, `...`, and lists or masks, applied to each axis on its own."""

    __slots__ = ("picks", "shape")

    def __init__(self, selection: Any, array_shape: Sequence[int]) -> None:
        items = selection if isinstance(selection, tuple) else (selection,)
        self.picks: list[Picks] = []
        shape = []
        for item, length in zip(_one_per_axis(items, len(array_shape)), array_shape, strict=True):
            if isinstance(item, slice):
                picks = Picks.of_range(range(*item.indices(length)))
            elif np.ndim(item) == 0:
                index = _checked_index(item, length)
                self.picks.append(Picks(range(index, index + 1), range(1)))
                continue
            else:
                picks = Picks.of_array(_checked_indices(item, length))
            self.picks.append(picks)
            shape.append(len(picks.indices))
        self.shape = tuple(shape)

    def require_shape_of(self, out: NDArray[Any]) -> None:
        if out.shape != self.shape:
            raise ValueError(f"out has shape {out.shape}, expected {self.shape}")


def with_every_axis(out: NDArray[Any], picks: Sequence[Picks]) -> NDArray[Any]:
    """A view of `out` in which the axes that integers dropped have length 1."""
    if out.ndim == len(picks):
        return out
    return np.asarray(out).reshape([len(axis.indices) for axis in picks])  # never a copy


def _one_per_axis(items: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
    ellipses = [i for i, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise SelectionError("a selection can hold only one ellipsis")
    unspecified = rank - len(items) + len(ellipses)
    if unspecified < 0:
        raise SelectionError(f"the selection has {rank - unspecified} axes, the array {rank}")
    at = ellipses[0] if ellipses else len(items)
    return items[:at] + (slice(None),) * unspecified + items[at + 1 :]


def _checked_index(item: Any, length: int) -> int:
    if isinstance(item, bool) or np.asarray(item).dtype.kind == "b":
        raise TypeError("a single boolean is not an index")
    index = operator.index(item)
    if not -length <= index < length:
        raise SelectionError(f"index {index} is out of range for an axis of length {length}")
    return index % length


def _checked_indices(item: Any, length: int) -> NDArray[np.int64]:
    array = np.asarray(item)
    if array.ndim != 1:
        raise SelectionError("a list or mask in a selection must have one dimension")
    if array.dtype.kind == "b":
        if len(array) != length:
            raise SelectionError(f"a mask has length {len(array)}, its axis {length}")
        return np.flatnonzero(array)
    if len(array) == 0:
        return np.empty(0, np.int64)
    _checked_index(array.min(), length)
    _checked_index(array.max(), length)
    return array.astype(np.int64) % length
