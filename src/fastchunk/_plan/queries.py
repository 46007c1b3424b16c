"""What a caller can ask for: a selection, boxes or points. Each becomes the core's targets."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastchunk import _core
from fastchunk._core import Selection, SelectionError
from fastchunk._plan.encoding import Encoding, Shape

Indices = NDArray[np.int64]


class Boxes(NamedTuple):
    """Boxes are stacked along a new first axis. With `lengths`, they are joined along axis 0."""

    shape: Shape  # of the result
    starts: Indices
    box_shape: Shape
    lengths: Indices | None = None

    def one_by_one(self) -> Iterator[tuple[tuple[slice, ...], Any]]:
        """Yields each box's place in the array, and its place in the result."""
        done = 0
        for nth, start in enumerate(self.starts.tolist()):
            shape: Shape = self.box_shape
            place: Any = (nth, ...)
            if self.lengths is not None:
                shape = (int(self.lengths[nth]), *shape[1:])
                place = slice(done, done := done + shape[0])
            yield tuple(slice(i, i + n) for i, n in zip(start, shape, strict=True)), place


class Points(NamedTuple):
    """Point i goes to element i of a flat result, or to element `positions[i]`."""

    shape: tuple[int]
    indices: tuple[Indices, ...]
    positions: Indices | None = None


Query = Selection | Boxes | Points


def targets_of(query: Query, encoding: Encoding, threads: int | None) -> _core.Targets:
    core = encoding.core
    if isinstance(query, Boxes):
        return _core.Targets.of_boxes(core, query.starts, query.box_shape, query.lengths, threads)
    if isinstance(query, Points):
        return _core.Targets.of_points(core, query.indices, *query.shape, query.positions, threads)
    return query.targets(core)


def for_core(query: Query, encoding: Encoding, threads: int | None) -> Selection | _core.Targets:
    """Returns the query in a form that the core's reads take."""
    return query if type(query) is Selection else targets_of(query, encoding, threads)


def chunks_covered(selection: Selection, chunk_shape: Shape, shape: Shape) -> set[Shape]:
    """Returns the positions of the chunks whose elements are all selected."""
    axes = []
    for item, chunk, length in zip(selection.items, chunk_shape, shape, strict=True):
        touched, counts = np.unique(np.unique(item) // chunk, return_counts=True)
        axes.append(touched[counts == np.minimum(chunk, length - touched * chunk)].tolist())
    return set(itertools.product(*axes))


def checked_boxes(rank: int, starts: ArrayLike, shape: Any) -> tuple[Indices, Shape]:
    box_shape, corners = as_shape("shape", shape, least=0), _integers("starts", starts)
    if corners.ndim == 1 and (rank == 1 or corners.size == 0):
        corners = corners.reshape(len(corners), rank)
    if len(box_shape) != rank or corners.shape[1:] != (rank,):
        raise ValueError(f"expected starts of shape (n, {rank}) and a shape of {rank} lengths")
    return corners, box_shape


def boxes_in(array_shape: Shape, starts: ArrayLike, shape: Any) -> Boxes:
    corners, box_shape = checked_boxes(len(array_shape), starts, shape)
    outside = (corners < 0) | (corners > np.subtract(array_shape, box_shape))
    if outside.any():
        corner = tuple(corners[outside.any(axis=1).argmax()].tolist())
        raise SelectionError(f"a box of {box_shape} at {corner} is not within {array_shape}")
    return Boxes((len(corners), *box_shape), corners, box_shape)


def ranges_in(array_shape: Shape, starts: ArrayLike, stops: ArrayLike) -> Boxes:
    firsts, ends = _integers("starts", starts), _integers("stops", stops)
    if not array_shape or firsts.ndim != 1 or firsts.shape != ends.shape:
        raise ValueError("expected as many starts as stops, and an array with an axis")
    wrong = (firsts < 0) | (ends < firsts) | (ends > array_shape[0])
    if wrong.any():
        span = f"{firsts[wrong.argmax()]}:{ends[wrong.argmax()]}"
        raise SelectionError(f"{span} is not a range within an axis of length {array_shape[0]}")
    corners, lengths = np.zeros((len(firsts), len(array_shape)), np.int64), ends - firsts
    corners[:, 0] = firsts
    return Boxes((int(lengths.sum()), *array_shape[1:]), corners, array_shape, lengths)


def points_in(
    array_shape: Shape, indices: Iterable[ArrayLike], threads: int | None
) -> tuple[Points, Shape]:
    """Returns the points, and the shape that their indices broadcast to."""
    axes = [_integers("indices", axis, copy=False) for axis in indices]
    if len(axes) != len(array_shape) or not axes:
        raise SelectionError(f"got indices for {len(axes)} axes, expected {len(array_shape)}")
    try:
        shape = np.broadcast_shapes(*(axis.shape for axis in axes))
    except ValueError as error:
        raise SelectionError(str(error)) from None
    flat = tuple(
        np.broadcast_to(_from_start(axis, length, threads), shape).ravel()
        for axis, length in zip(axes, array_shape, strict=True)
    )
    return Points((len(flat[0]),), flat), shape


def as_shape(argument: str, lengths: Any, *, least: int) -> Shape:
    shape = tuple(map(operator.index, lengths if isinstance(lengths, Iterable) else [lengths]))
    if not all(least <= length < 2**62 for length in shape):
        raise ValueError(f"{argument} must hold lengths from {least} to 2**62 - 1, not {shape}")
    return shape


def _integers(argument: str, values: ArrayLike, *, copy: bool = True) -> Indices:
    """Returns the values as an int64 array, or raises an error if they are not integers.

    They are copied by default, so that no other thread can change them after they are checked.
    """
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{argument} must be integers, not {array.dtype}")
    if array.size and array.dtype.kind == "u" and array.max() >= 2**63:
        raise SelectionError(f"index {array.max()} is out of range")
    return array.astype(np.int64, order="C", copy=copy or not array.flags.aligned)


def _from_start(indices: Indices, length: int, threads: int | None) -> Indices:
    if (checked := _core.indices_from_start(indices, length, threads)) is None:
        wrong = indices.max() if indices.max() >= length else indices.min()
        raise SelectionError(f"index {wrong} is out of range for an axis of length {length}")
    return checked.reshape(indices.shape)
