"""Recovers the query from the list of chunks that zarr hands to a pipeline.

The list gives no chunk coordinates, and none are needed: the nth chunk along an axis is treated
as chunk n. A list that is neither a whole grid in C order nor one of points raises NotNative.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._core import Selection
from fastchunk._plan.encoding import Shape
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Indices, Points
from fastchunk._storage.place import Place
from fastchunk._storage.shard_indexes import ShardIndexes

# One chunk's selection along an axis, in the chunk or in `out`. Index arrays are held as bytes, so
# that `==` can compare them.
_Share = slice | int | bytes
_DROPPED = slice(0, 1)


class Batch:
    """The entries of one pipeline call as one query. Blob n of the query's targets is entry n."""

    def __init__(self, entries: list[Any], drop_axes: tuple[int, ...]) -> None:
        # The entries are split into columns without allocating an object for each, because that
        # would trigger the garbage collector.
        columns = [list(map(operator.itemgetter(nth), entries)) for nth in range(5)]
        paths, specs, in_chunks, in_out, self._are_complete = columns
        self._store, self._spec = store, spec = paths[0].store, specs[0]
        self._keys = [path.path for path in paths if path.store is store]
        shapes_vary = any(other is not spec and other.shape != spec.shape for other in specs)
        if shapes_vary or len(self._keys) != len(entries):
            raise NotNative("the chunks vary in shape or store")
        if not isinstance(in_chunks[0], tuple) or len(in_chunks[0]) != len(spec.shape):
            raise NotNative("the selection does not name every axis")
        self.query: Selection | Points
        if isinstance(in_out[0], tuple):
            items, self._grid = _grid_of(in_chunks, in_out, spec.shape, drop_axes)
            self.query = Selection(items, self._shape_of_grid())
        else:
            self._grid = (len(entries), *[1] * (len(spec.shape) - 1))
            self.query = _points_of(in_chunks, in_out, spec.shape[0])

    def fitted(self, array: NDArray[Any]) -> NDArray[Any]:
        """Returns a view with the query's shape, which differs at most in axes of length 1."""
        shape = self.query.shape
        if array.shape == shape:
            return array
        if [n for n in shape if n != 1] != [n for n in array.shape if n != 1]:
            raise NotNative("the values have not the shape of the selection")
        return array.reshape(shape)

    def place(self, shard_indexes: ShardIndexes | None = None) -> Place:
        shape = list(self._shape_of_grid())
        # zarr does not pass the array's shape, so it is inferred. If zarr marks a chunk as complete
        # although the selection stops inside it, the array must end there.
        if isinstance(self.query, Selection) and any(self._are_complete):
            for axis, item in enumerate(self.query.items):
                if isinstance(item, range) and self._ends_complete(axis):
                    shape[axis] = item[-1] + 1
        keys = self._keys
        return Place(
            self._store, self._spec.config, tuple(shape), lambda: keys, None, shard_indexes
        )

    def _ends_complete(self, axis: int) -> bool:
        """True if any of the last chunks along this axis is complete."""
        flags = self._are_complete
        stride = math.prod(self._grid[axis + 1 :])
        period = stride * self._grid[axis]
        return any(any(flags[first::period]) for first in range(period - stride, period))

    def _shape_of_grid(self) -> Shape:
        return tuple(map(operator.mul, self._grid, self._spec.shape))


def _points_of(in_chunks: Sequence[Any], in_out: Sequence[Any], length: int) -> Points:
    indices = [np.concatenate(axis, dtype=np.int64) for axis in zip(*in_chunks, strict=True)]
    counts = [len(selection[0]) for selection in in_chunks]
    indices[0] += np.repeat(np.arange(len(counts)) * length, counts)
    places = [np.arange(at.start, at.stop) if isinstance(at, slice) else at for at in in_out]
    positions = np.concatenate(places, dtype=np.int64)
    if len(positions) != len(indices[0]) or not 0 <= positions.min() <= positions.max() < len(
        positions
    ):
        raise NotNative("the points do not fill the destination")
    return Points((len(positions),), tuple(indices), positions)


def _grid_of(
    in_chunks: list[Any], in_out: list[Any], chunk_shape: Shape, drop_axes: tuple[int, ...]
) -> tuple[tuple[slice | Indices, ...], Shape]:
    """Returns what is selected along each axis, and the number of chunks along each."""
    first = in_chunks[0]
    arrays = [item for item in first if isinstance(item, np.ndarray)]
    if arrays:
        if len(arrays) > 1 and not _is_open_mesh(first):
            raise NotNative("the selection mixes points and slices")
        in_chunks = [tuple(map(_comparable, selection)) for selection in in_chunks]
        in_out = [tuple(map(_comparable, selection)) for selection in in_out]

    kept = [
        axis
        for axis, item in enumerate(first)
        if isinstance(item, slice | np.ndarray) and axis not in drop_axes
    ]
    if len(kept) != len(in_out[0]):
        raise NotNative("the selection does not match the destination")
    if len(in_chunks) == 1 and not arrays and len(kept) == len(first):  # dask's usual request
        return first, (1,) * len(first)

    # Count the chunks along each axis, starting from the last. Each has a different place in `out`,
    # so the count is complete when the first place repeats.
    sources = [[item] for item in in_chunks[0]]
    targets = [[_DROPPED] for _ in first]
    stride = 1
    for out_axis, axis in reversed(list(enumerate(kept))):
        places = [in_out[0][out_axis]]
        for selection in itertools.islice(in_out, stride, None, stride):
            if selection[out_axis] == places[0]:
                break
            places.append(selection[out_axis])
        targets[axis] = places
        sources[axis] = [item[axis] for item in in_chunks[: stride * len(places) : stride]]
        stride *= len(places)
    if not (_is_product(in_chunks, sources) and _is_product(in_out, [targets[n] for n in kept])):
        raise NotNative("the chunks do not form a grid")
    return tuple(map(_join, sources, targets, chunk_shape)), tuple(map(len, sources))


def _is_product(selections: list[Any], axes: list[list[Any]]) -> bool:
    are_equal = map(operator.eq, selections, itertools.product(*axes))
    return len(selections) == math.prod(map(len, axes)) and all(are_equal)


def _is_open_mesh(selection: tuple[Any, ...]) -> bool:
    """True if each array runs along its own axis, as those from `np.ix_` do."""
    return all(
        np.ndim(item) == len(selection) and item.size == item.shape[axis]
        for axis, item in enumerate(selection)
    )


def _comparable(item: Any) -> Any:
    if not isinstance(item, np.ndarray):
        return item
    return (np.flatnonzero(item) if item.dtype == bool else item.astype(np.int64)).tobytes()


def _join(sources: Sequence[_Share], targets: Sequence[_Share], length: int) -> slice | Indices:
    if (even := _join_slices(sources, targets, length)) is not None:
        return even
    shares = list(map(_listed, sources))
    if not all(map(len, shares)):
        raise NotNative("nothing is selected of a chunk")
    indices = np.concatenate([share + n * length for n, share in enumerate(shares)])
    in_order_of_out = np.empty_like(indices)
    in_order_of_out[np.concatenate(list(map(_listed, targets)))] = indices
    return in_order_of_out


def _join_slices(sources: Sequence[Any], targets: Sequence[Any], length: int) -> slice | None:
    """Returns one slice if the shares are slices that continue each other, and otherwise None."""
    if isinstance(sources[0], int):
        return slice(sources[0], sources[0] + 1)
    if not (isinstance(sources[0], slice) and isinstance(targets[0], slice)):
        return None
    start, step, count = sources[0].start or 0, sources[0].step or 1, 0
    for n, (source, target) in enumerate(zip(sources, targets, strict=True)):
        share = range(*source.indices(length))
        if not share or share.step != step or share.start + n * length != start + count * step:
            return None
        if target.start != count:
            return None
        count += len(share)
    return slice(start, start + count * step, step)


def _listed(share: _Share) -> Indices:
    if isinstance(share, slice):
        return np.arange(share.start or 0, share.stop, share.step or 1)
    return np.frombuffer(share, np.int64) if isinstance(share, bytes) else np.array([share])
