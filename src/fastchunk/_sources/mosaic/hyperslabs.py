"""Works out which elements of a mosaic lie at which elements of its parts."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastchunk._plan.encoding import Shape
from fastchunk._plan.queries import Indices

# Beyond this many tiles, comparing every pair would take too long.
_MOST_TO_COMPARE = 1024


class Stripes(NamedTuple):
    """One axis of a regular hyperslab: `count` blocks, `stride` apart."""

    start: int
    stride: int
    count_: int
    block: int

    @property
    def length(self) -> int:
        return self.count_ * self.block

    @property
    def stop(self) -> int:
        return self.start + (self.count_ - 1) * self.stride + self.block

    def locate(self, indices: Indices) -> tuple[Any, Indices]:
        """Returns a mask of the `indices` that are in the stripes, and the rank of each index.

        An index's rank is its position among the stripes' indices, counting from 0.
        """
        blocks, within = np.divmod(indices - self.start, self.stride)
        is_held = (blocks >= 0) & (blocks < self.count_) & (within < self.block)
        return is_held, blocks * self.block + within

    def at(self, nths: Any) -> Any:
        return self.start + nths // self.block * self.stride + nths % self.block


Hyperslab = tuple[Stripes, ...]


def whole(shape: Shape) -> Hyperslab:
    return tuple(Stripes(0, max(length, 1), 1, length) for length in shape)


def paired_axes(in_mosaic: Hyperslab, in_part: Hyperslab) -> dict[int, list[int]] | None:
    """Maps each axis of the part longer than 1 to the axes of the mosaic that it corresponds to.

    A tile may split one axis of the part into several consecutive axes of the mosaic, and may add
    or drop axes of length 1. Returns None for any other kind of reshaping.
    """
    ours = [n for n, stripes in enumerate(in_mosaic) if stripes.length != 1]
    paired: dict[int, list[int]] = {}
    for axis, stripes in enumerate(in_part):
        length = 1
        while ours and length < stripes.length:
            paired.setdefault(axis, []).append(ours[0])
            length *= in_mosaic[ours.pop(0)].length
        if length != stripes.length:
            return None
    return None if ours else paired


def are_disjoint(bounds: Indices) -> bool:
    """True if no two tiles' bounding boxes overlap.

    `bounds` has the start and the stop of each tile along each axis. Also returns False if no
    single axis separates the tiles and there are too many to compare in pairs.
    """
    for starts, stops in np.moveaxis(bounds, 0, -1):
        order = np.argsort(starts)
        if (stops[order][:-1] <= starts[order][1:]).all():
            return True
    if len(bounds) > _MOST_TO_COMPARE:
        return False
    meet = (bounds[:, None, :, 0] < bounds[None, :, :, 1]).all(axis=2)
    return bool((meet & meet.T).sum() == len(bounds))


def taken_from(
    stripes: Stripes, ranks: list[range | Indices], lengths: list[int]
) -> range | Indices:
    """Returns the indices along one axis of the part that the given ranks stand for.

    `stripes` is the tile's selection along that axis of the part. `ranks` and `lengths` have one
    item for each axis of the mosaic that the axis of the part is split into.
    """
    if len(ranks) == 1 and isinstance(nths := ranks[0], range) and stripes.count_ == 1:
        return range(nths.start + stripes.start, nths.stop + stripes.start, nths.step)
    flat = np.ravel_multi_index(np.ix_(*map(np.asarray, ranks)), lengths).ravel()
    return as_range_if_even(stripes.at(flat))


def share_of(item: range | Indices, in_mosaic: Stripes) -> tuple[Any, Any]:
    """Intersects one axis of a selection with the stripes.

    Returns the positions of the shared indices in the result, and their ranks in the stripes.
    """
    if isinstance(item, range) and item.step > 0 and in_mosaic.count_ == 1:
        first, end = (
            max(-((item.start - at) // item.step), 0) for at in (in_mosaic.start, in_mosaic.stop)
        )
        held = item[first:end]
        ranks = range(held.start - in_mosaic.start, held.stop - in_mosaic.start, held.step)
        return range(first, first + len(held)), ranks
    is_held, nths = in_mosaic.locate(np.asarray(item))
    places = np.flatnonzero(is_held)
    return as_range_if_even(places), nths[places]


def covers(places: list[Any], shape: Shape) -> bool:
    """Returns True if these parts of a result are stacked along one axis, and leave no gap."""
    if len(places) == 1:
        return tuple(map(len, places[0])) == shape
    for axis, length in enumerate(shape):
        across = math.prod(shape) // length
        if all(math.prod(map(len, part)) == across * len(part[axis]) for part in places):
            is_covered = np.zeros(length, bool)
            for part in places:
                is_covered[as_index(part[axis])] = True
            if is_covered.all():
                return True
    return False


def as_index(item: range | Indices) -> slice | Indices:
    if not isinstance(item, range):
        return item
    return slice(item.start, item.stop if item.stop >= 0 else None, item.step)


def as_range_if_even(indices: Indices) -> range | Indices:
    if len(indices) == 0:
        return range(0)
    step = indices[1] - indices[0] if len(indices) > 1 else 1
    even = range(indices[0], indices[-1] + 1, max(step, 1))
    return even if len(even) == len(indices) and np.array_equal(even, indices) else indices
