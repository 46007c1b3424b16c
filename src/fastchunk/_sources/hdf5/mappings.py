"""Works out which elements of a virtual dataset map to which elements of its source datasets."""

import math
from typing import Any, NamedTuple

import numpy as np
from h5py import h5s

from fastchunk._plan.encoding import Shape
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Indices

# Beyond this many mappings, comparing every pair would take too long.
_MOST_TO_COMPARE = 1024


class Comb(NamedTuple):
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
        """Returns a mask of the `indices` that are in the comb, and the rank of each index.

        An index's rank is its position among the comb's indices, counting from 0.
        """
        blocks, within = np.divmod(indices - self.start, self.stride)
        is_held = (blocks >= 0) & (blocks < self.count_) & (within < self.block)
        return is_held, blocks * self.block + within

    def at(self, nths: Any) -> Any:
        return self.start + nths // self.block * self.stride + nths % self.block


Hyperslab = tuple[Comb, ...]


def whole(shape: Shape) -> Hyperslab:
    return tuple(Comb(0, max(length, 1), 1, length) for length in shape)


def hyperslab_of(space: h5s.SpaceID) -> Hyperslab | None:
    """Returns the selection as a hyperslab, or None if the whole dataset is selected."""
    if space.get_select_type() == h5s.SEL_ALL:
        return None
    if space.get_select_type() != h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        raise NotNative("a mapping of the virtual dataset is irregular")
    combs = list(map(Comb, *space.get_regular_hyperslab()))
    if any(h5s.UNLIMITED in comb for comb in combs):
        raise NotNative("a mapping of the virtual dataset is unlimited")
    return tuple(
        Comb(comb.start, comb.length, 1, comb.length)
        if comb.count_ == 1 or comb.stride == comb.block
        else comb
        for comb in combs
    )


def paired_axes(virtual: Hyperslab, source: Hyperslab) -> dict[int, list[int]] | None:
    """Maps each source axis longer than 1 to the virtual axes that it corresponds to.

    A mapping may split one source axis into several consecutive virtual axes, and may add or drop
    axes of length 1. Returns None for any other kind of reshaping.
    """
    ours = [n for n, comb in enumerate(virtual) if comb.length != 1]
    paired: dict[int, list[int]] = {}
    for axis, comb in enumerate(source):
        length = 1
        while ours and length < comb.length:
            paired.setdefault(axis, []).append(ours[0])
            length *= virtual[ours.pop(0)].length
        if length != comb.length:
            return None
    return None if ours else paired


def are_disjoint(bounds: Indices) -> bool:
    """True if no two mappings' bounding boxes overlap.

    `bounds` has the start and the stop of each mapping along each axis. Also returns False if no
    single axis separates the mappings and there are too many to compare in pairs.
    """
    for starts, stops in np.moveaxis(bounds, 0, -1):
        order = np.argsort(starts)
        if (stops[order][:-1] <= starts[order][1:]).all():
            return True
    if len(bounds) > _MOST_TO_COMPARE:
        return False
    meet = (bounds[:, None, :, 0] < bounds[None, :, :, 1]).all(axis=2)
    return bool((meet & meet.T).sum() == len(bounds))


def taken_from(comb: Comb, ranks: list[range | Indices], lengths: list[int]) -> range | Indices:
    """Returns the indices along one source axis that correspond to the given virtual ranks.

    `comb` is the mapping's selection along that source axis. `ranks` and `lengths` have one item
    for each virtual axis that the source axis is split into.
    """
    if len(ranks) == 1 and isinstance(nths := ranks[0], range) and comb.count_ == 1:
        return range(nths.start + comb.start, nths.stop + comb.start, nths.step)
    flat = np.ravel_multi_index(np.ix_(*map(np.asarray, ranks)), lengths).ravel()
    return _as_range_if_even(comb.at(flat))


def share_of(item: range | Indices, virtual: Comb) -> tuple[Any, Any]:
    """Intersects one axis of a selection with a comb.

    Returns the positions of the shared indices in the result, and their ranks in the comb.
    """
    if isinstance(item, range) and item.step > 0 and virtual.count_ == 1:
        first, end = (
            max(-((item.start - at) // item.step), 0) for at in (virtual.start, virtual.stop)
        )
        held = item[first:end]
        ranks = range(held.start - virtual.start, held.stop - virtual.start, held.step)
        return range(first, first + len(held)), ranks
    is_held, nths = virtual.locate(np.asarray(item))
    places = np.flatnonzero(is_held)
    return _as_range_if_even(places), nths[places]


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
    return slice(item.start, item.stop, item.step) if isinstance(item, range) else item


def _as_range_if_even(indices: Indices) -> range | Indices:
    if len(indices) == 0:
        return range(0)
    step = indices[1] - indices[0] if len(indices) > 1 else 1
    even = range(indices[0], indices[-1] + 1, max(step, 1))
    return even if len(even) == len(indices) and np.array_equal(even, indices) else indices
