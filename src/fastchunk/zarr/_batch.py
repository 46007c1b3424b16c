"""Recovers the selection from the list of chunks that zarr hands to a pipeline.

The list gives no chunk coordinates, and none are needed: the nth chunk along an axis is treated
as chunk n. Anything that is not a whole grid in C order raises NotImplementedError.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._selection import Picks

# One chunk's share of an axis, in the chunk or in `out`. Arrays become bytes, which compare.
_Share = slice | int | bytes
_DROPPED = slice(0, 1)


def picks_of(
    in_chunks: list[Any],
    in_out: list[Any],
    chunk_shape: tuple[int, ...],
    drop_axes: tuple[int, ...],
) -> list[Picks]:
    first = in_chunks[0]
    if not isinstance(first, tuple) or not isinstance(in_out[0], tuple):
        raise NotImplementedError("points are selected")
    if len(first) != len(chunk_shape):
        raise NotImplementedError("the selection does not name every axis")
    arrays = [item for item in first if isinstance(item, np.ndarray)]
    if arrays:
        if len(arrays) > 1 and not _is_open_mesh(first):
            raise NotImplementedError("points are selected")
        in_chunks = [tuple(map(_comparable, selection)) for selection in in_chunks]
        in_out = [tuple(map(_comparable, selection)) for selection in in_out]

    kept = [
        axis
        for axis, item in enumerate(first)
        if isinstance(item, slice | np.ndarray) and axis not in drop_axes
    ]
    if len(kept) != len(in_out[0]):
        raise NotImplementedError("the selection does not match the destination")

    if len(in_chunks) == 1 and not arrays and len(kept) == len(first):  # as dask asks
        ranges = [range(*item.indices(n)) for item, n in zip(first, chunk_shape, strict=True)]
        return list(map(Picks.of_range, ranges))

    # Each chunk along an axis has its own place in `out`, so the first repeat ends the axis.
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
    if in_chunks != list(itertools.product(*sources)) or in_out != list(
        itertools.product(*(targets[axis] for axis in kept))
    ):
        raise NotImplementedError("the chunks do not form a grid")
    return list(map(_join, sources, targets, chunk_shape))


def _is_open_mesh(selection: tuple[Any, ...]) -> bool:
    """As from `np.ix_`: each array runs along its own axis."""
    return all(
        np.ndim(item) == len(selection) and item.size == item.shape[axis]
        for axis, item in enumerate(selection)
    )


def _comparable(item: Any) -> Any:
    if not isinstance(item, np.ndarray):
        return item
    return (np.flatnonzero(item) if item.dtype == bool else item.astype(np.int64)).tobytes()


def _join(sources: Sequence[_Share], targets: Sequence[_Share], length: int) -> Picks:
    if (even := _join_slices(sources, targets, length)) is not None:
        return even
    indices = np.concatenate([_listed(share) + n * length for n, share in enumerate(sources)])
    in_order_of_out = np.empty_like(indices)
    in_order_of_out[np.concatenate(list(map(_listed, targets)))] = indices
    return Picks.of_array(in_order_of_out)


def _join_slices(sources: Sequence[Any], targets: Sequence[Any], length: int) -> Picks | None:
    """One range, if the shares are slices that continue each other."""
    if not (isinstance(sources[0], slice) and isinstance(targets[0], slice)):
        return None
    start, step, count = sources[0].start or 0, sources[0].step or 1, 0
    for n, (source, target) in enumerate(zip(sources, targets, strict=True)):
        share = range(*source.indices(length))
        if share.step != step or share.start + n * length != start + count * step:
            return None
        if target.start != count:
            return None
        count += len(share)
    return Picks(range(start, start + count * step, step), range(count))


def _listed(share: _Share) -> NDArray[np.int64]:
    if isinstance(share, slice):
        return np.arange(share.start or 0, share.stop, share.step or 1)
    return np.frombuffer(share, np.int64) if isinstance(share, bytes) else np.array([share])
