"""Leaves whose values NumPy works out from those of another part."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._parts.part import Leaf, OpenFile, Part
from fastchunk._parts.reads import Reads, values_of
from fastchunk._plan.boxes import Box
from fastchunk._plan.conversion import DType
from fastchunk._plan.queries import Indices, Query
from fastchunk._sources import libraries
from fastchunk._sources.source import Items


class Calculated(Leaf):
    """`function`, which must pickle, gives each element's new value from its old one."""

    def __init__(
        self, part: Part, dtype: DType, function: Callable[[NDArray[Any]], Any] = np.asarray
    ) -> None:
        self._part, self._function = part, function
        self.shape, self.dtype, self.chunks = part.shape, dtype, part.chunks

    def by_library(self, query: Query, open_file: OpenFile, threads: int | None) -> NDArray[Any]:
        reads, values = Reads(threads), np.empty(query.shape, self._part.dtype)
        reads.open_file = open_file
        reads.read(self._part, query, values)  # type: ignore[arg-type]
        return np.asarray(self._function(values)).astype(self.dtype, copy=False)


class SlicedLeaf(Leaf):
    """A leaf that can be read only by slices. Lists and points are picked from those."""

    most_lists = 0

    def by_library(self, query: Query, open_file: OpenFile, threads: int | None) -> NDArray[Any]:
        return libraries.read_as_stored(self, query)

    def read_slices(self, box: Box) -> NDArray[Any]:
        """Each slice has a start, a stop and a positive step."""
        raise NotImplementedError

    def read_through_library(self, items: Items) -> NDArray[Any]:
        key: Any = [slice(i, i + 1) if isinstance(i, int) else i for i in items]
        box = tuple(slice(*one.indices(n)) for one, n in zip(key, self.shape, strict=True))
        dropped: Any = [0 if isinstance(item, int) else slice(None) for item in items]
        values: NDArray[Any] = self.read_slices(box)[(*dropped, ...)]
        return values

    def points_through_library(self, indices: tuple[Indices, ...]) -> NDArray[Any]:
        """Reads the box around the points of each stretch of the first axis."""
        values = np.empty(len(indices[0]), self.dtype)
        stretches = indices[0] // max(2**20 * self.shape[0] // int(np.prod(self.shape)), 1)
        order = np.argsort(stretches, kind="stable")
        for chosen in np.split(order, np.flatnonzero(np.diff(stretches[order])) + 1):
            own = [axis[chosen] for axis in indices]
            box = tuple(slice(int(axis.min()), int(axis.max()) + 1, 1) for axis in own)
            values[chosen] = self.read_slices(box)[tuple(axis - axis.min() for axis in own)]
        return values


class WithFirstAxis(SlicedLeaf):
    """A part with a new first axis, of length 1."""

    def __init__(self, part: Part) -> None:
        self._part, self.shape, self.dtype = part, (1, *part.shape), part.dtype
        self.chunks = part.chunks and (1, *part.chunks)

    def read_slices(self, box: Box) -> NDArray[Any]:
        return values_of(self._part, box[1:] or ...)[np.newaxis]


class Characters(SlicedLeaf):
    """Byte strings of one length as single characters, along a new last axis."""

    def __init__(self, strings: Part) -> None:
        self._strings, length = strings, strings.dtype.itemsize
        self.shape, self.dtype = (*strings.shape, length), np.dtype("S1")
        self.chunks = strings.chunks and (*strings.chunks, length)

    def read_slices(self, box: Box) -> NDArray[Any]:
        strings = np.array(values_of(self._strings, box[:-1]), order="C")
        return strings[..., np.newaxis].view("S1")[..., box[-1]]


class Strings(SlicedLeaf):
    """The reverse of `Characters`."""

    def __init__(self, characters: Part) -> None:
        self._characters = characters
        self.shape, self.dtype = characters.shape[:-1], np.dtype(f"S{characters.shape[-1]}")

    def read_slices(self, box: Box) -> NDArray[Any]:
        return values_of(self._characters, box).view(self.dtype)[..., 0]
