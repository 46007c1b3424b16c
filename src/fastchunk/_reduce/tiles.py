"""Cuts the result into tiles, and finds the values that go to each."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastchunk._parts.composed import Window
from fastchunk._parts.part import Axis, as_array, taken
from fastchunk._plan.boxes import Box, boxes_of, grown, lengths_of
from fastchunk._reduce.measures import new_measures
from fastchunk._reduce.request import Request
from fastchunk._sources.mosaic.hyperslabs import as_index, as_range_if_even

# The totals of a tile take this much. One chunk's may take up to the second size, because a chunk
# is decoded again for each tile that it feeds.
_USUAL_TOTALS, _MOST_TOTALS = 48 * 2**20, 96 * 2**20


def boxes_of_tiles(request: Request, least_count: int = 1) -> Iterator[Box]:
    shape, group_axis = request.slots_shape, request.group_axis
    size = sum(measure.totals.nbytes for measure in new_measures(request, ()).values()) or 1
    most = max(min(_USUAL_TOTALS // size, math.prod(shape) // least_count), 1)
    unit = list(map(min, request.part.chunks or (1,) * len(shape), shape))
    if group_axis is not None:
        # All groups go in one tile if they fit, as a chunk may feed them all.
        unit[group_axis] = 1
        unit[group_axis] = min(max(most // max(math.prod(unit), 1), 1), shape[group_axis])
    is_too_large = math.prod(unit) * size > _MOST_TOTALS
    return boxes_of(shape, grown(None if is_too_large else tuple(unit), shape, most))


class Tile:
    """The core reads these fields. `stretch` keeps only some indices along one reduced axis."""

    def __init__(
        self, request: Request, box: Box, stretch: tuple[int, range] | None = None
    ) -> None:
        axes: list[Axis] = [
            range(n) if axis in request.reduced else range(box[axis].start, box[axis].stop)
            for axis, n in enumerate(request.part.shape)
        ]
        if stretch is not None:
            axes[stretch[0]] = stretch[1]
        slots = lengths_of(box)
        self.group_axis, self.groups = request.group_axis, None
        self.counts: Any = math.prod(
            len(axes[axis]) for axis in request.reduced - {self.group_axis}
        )
        if request.groups is not None and (axis := self.group_axis) is not None:
            groups = request.groups[as_index(axes[axis])] - box[axis].start
            own = np.flatnonzero((groups >= 0) & (groups < slots[axis]))
            axes[axis], self.groups = taken(axes[axis], as_range_if_even(own)), groups[own]
            members = np.bincount(self.groups, minlength=slots[axis])
            self.counts = self.counts * members.reshape(-1, *[1] * (len(slots) - axis - 1))
        self.part = Window(request.part, axes)
        self.shape, self.dtype = self.part.shape, self.part.dtype
        self.slots = math.prod(slots)
        self.slot_strides = [
            0 if n in request.reduced and n != self.group_axis else math.prod(slots[n + 1 :])
            for n in range(len(slots))
        ]
        self.weights = None if request.weights is None else _weights_of(request.weights, axes)
        self.by_name = new_measures(request, slots)
        self.measures = list(self.by_name.values())


def _weights_of(weights: Any, axes: list[Axis]) -> Any:
    key: Any = [
        as_index(axis) if isinstance(axis, range) and n != 1 else slice(None)
        for axis, n in zip(axes, weights.shape, strict=True)
    ]
    weights = weights[(*key, ...)]
    for nth, axis in enumerate(axes):
        if not isinstance(axis, range) and weights.shape[nth] != 1:
            weights = weights.take(as_array(axis), nth)
    return np.broadcast_to(weights, tuple(map(len, axes)))
