"""Parts that are made of others, and whose reads stay native."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from fastchunk._parts.part import Axis, Part, Share, as_array, taken
from fastchunk._plan.conversion import Conversion
from fastchunk._plan.queries import Indices
from fastchunk._sources.mosaic.hyperslabs import Stripes, as_range_if_even, share_of


class Joined(Part):
    """Parts of one dtype, end to end along an axis."""

    def __init__(self, parts: Sequence[Part], axis: int = 0) -> None:
        self._parts, self._axis, first = parts, axis, parts[0]
        across = first.shape[:axis], first.shape[axis + 1 :]
        for nth, part in enumerate(parts):
            if not part.shape or (part.shape[:axis], part.shape[axis + 1 :]) != across:
                raise ValueError(
                    f"source {nth} has shape {part.shape}, which cannot be joined to "
                    f"{first.shape} along axis {axis}"
                )
        self._starts = list(accumulate((part.shape[axis] for part in parts), initial=0))
        self.shape = *across[0], self._starts[-1], *across[1]
        self.dtype, self.chunks = first.dtype, first.chunks

    def shares(self, axes: Sequence[Axis]) -> Iterator[Share]:
        n = self._axis
        for part, positions, indices in self._split(axes[n]):
            for share in part.shares([*axes[:n], indices, *axes[n + 1 :]]):
                within = list(share.positions)
                within[n] = taken(positions, within[n])
                yield share._replace(positions=within)

    def shares_of_points(self, indices: Sequence[Indices]) -> Iterator[Share]:
        for part, positions, along in self._split(indices[self._axis]):
            own = [axis[as_array(positions)] for axis in indices]
            own[self._axis] = as_array(along)
            for share in part.shares_of_points(own):
                yield share._replace(positions=[taken(positions, share.positions[0])])

    def _split(self, axis: Axis) -> Iterator[tuple[Part, Axis, Axis]]:
        """Yields each part that holds some of the indices, their positions, and its own indices."""
        starts = self._starts
        if isinstance(axis, range) and axis.step > 0:
            for nth in range(bisect_right(starts, axis[0]) - 1, bisect_right(starts, axis[-1])):
                stripes = Stripes(starts[nth], 1, 1, starts[nth + 1] - starts[nth])
                if len((share := share_of(axis, stripes))[0]):
                    yield self._parts[nth], *share
            return
        indices = as_array(axis)
        owners = np.searchsorted(starts, indices, "right") - 1
        order = np.argsort(owners, kind="stable")
        for positions in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            nth = owners[positions[0]]
            own = as_range_if_even(indices[positions] - starts[nth])
            yield self._parts[nth], as_range_if_even(positions), own


def joined(parts: Sequence[Part], axis: int = 0) -> Part:
    return parts[0] if len(parts) == 1 else Joined(parts, axis)


class Window(Part):
    """Some of the indices of a part along each axis."""

    def __init__(self, part: Part, axes: Sequence[Axis]) -> None:
        self.part, self.axes = part, axes
        self.shape, self.dtype, self.chunks = tuple(map(len, axes)), part.dtype, part.chunks

    def shares(self, axes: Sequence[Axis]) -> Iterator[Share]:
        return self.part.shares(list(map(taken, self.axes, axes)))

    def shares_of_points(self, indices: Sequence[Indices]) -> Iterator[Share]:
        return self.part.shares_of_points(list(map(as_array, map(taken, self.axes, indices))))


def window(part: Part, axes: dict[int, Axis]) -> Part:
    """Cuts the part along the axes that are given."""
    return Window(part, [axes.get(n, range(length)) for n, length in enumerate(part.shape)])


class Converted(Part):
    """A part whose values the core converts while it decodes them."""

    def __init__(self, part: Part, conversion: Conversion) -> None:
        self._part, self._conversion = part, conversion
        self.shape, self.dtype, self.chunks = part.shape, conversion.dtype, part.chunks

    def shares(self, axes: Sequence[Axis]) -> Iterator[Share]:
        return map(self._converted, self._part.shares(axes))

    def shares_of_points(self, indices: Sequence[Indices]) -> Iterator[Share]:
        return map(self._converted, self._part.shares_of_points(indices))

    def _converted(self, share: Share) -> Share:
        before = share.conversion.operations if share.conversion else ()
        conversion = Conversion(self.dtype, before + self._conversion.operations)
        return share._replace(conversion=conversion)
