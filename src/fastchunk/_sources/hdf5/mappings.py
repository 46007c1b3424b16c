"""The geometry of a virtual dataset: which of its elements are which of another's."""

import math
from typing import Any, NamedTuple

import numpy as np
from h5py import h5s

from fastchunk._plan.encoding import Shape
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Indices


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
        """Returns a mask of the indices that it holds, and the rank of each among its own."""
        blocks, within = np.divmod(indices - self.start, self.stride)
        is_held = (blocks >= 0) & (blocks < self.count_) & (within < self.block)
        return is_held, blocks * self.block + within

    def at(self, nths: Any) -> Any:
        return self.start + nths // self.block * self.stride + nths % self.block


Hyperslab = tuple[Comb, ...]


def whole(shape: Shape) -> Hyperslab:
    return tuple(Comb(0, max(length, 1), 1, length) for length in shape)


def hyperslab_of(space: h5s.SpaceID) -> Hyperslab | None:
    """Returns None if the whole dataset is selected."""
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


def paired_axes(virtual: Hyperslab, source: Hyperslab) -> dict[int, int] | None:
    """Pairs each virtual axis longer than 1 with the source's. Returns None for a reshaping."""
    ours, theirs = (
        [n for n, comb in enumerate(slab) if comb.length != 1] for slab in (virtual, source)
    )
    if [virtual[n].length for n in ours] != [source[n].length for n in theirs]:
        return None
    return dict(zip(ours, theirs, strict=True))


def share_of(item: range | Indices, virtual: Comb, source: Comb) -> tuple[Any, Any]:
    """For one axis of a selection, returns the places in the result and the source's indices."""
    if isinstance(item, range) and item.step > 0 and virtual.count_ == source.count_ == 1:
        first, end = (
            max(-((item.start - at) // item.step), 0) for at in (virtual.start, virtual.stop)
        )
        held, shift = item[first:end], source.start - virtual.start
        return range(first, first + len(held)), range(
            held.start + shift, held.stop + shift, held.step
        )
    is_held, nths = virtual.locate(np.asarray(item))
    places = np.flatnonzero(is_held)
    return _as_range_if_even(places), source.at(nths[places])


def covers(places: list[list[Any]], shape: Shape) -> bool:
    """Returns True if these parts of a result are stacked along one axis, and leave no gap."""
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


def _as_range_if_even(rising: Indices) -> range | Indices:
    if len(rising) == 0:
        return range(0)
    even = range(rising[0], rising[-1] + 1, rising[1] - rising[0] if len(rising) > 1 else 1)
    return even if len(even) == len(rising) and np.array_equal(even, rising) else rising
