"""The source of a copy: one array, or several that are joined along an axis."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from numpy.typing import NDArray

from fastchunk._api.adapt import new_source
from fastchunk._copy.plan import Side
from fastchunk._copy.slabs import Box, lengths_of
from fastchunk._core import Selection
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Encoding, Shape, contiguous_chunk
from fastchunk._plan.errors import NotNative
from fastchunk._sources.reader import Reader
from fastchunk._sources.source import LibraryArray, Source

# When a part falls back to its library, decoding is assumed to be this many times slower than LZ4,
# and to make up to two extra copies of the values.
_COST_OF_LIBRARY, _COPIES_OF_LIBRARY = 12, 2
_SIZE_OF_OBJECT = 128  # the estimated bytes for an object element, such as a string


class Visit:
    """What one thread keeps open or in memory from slab to slab."""

    def __init__(self, threads: int | None, room_for_indexes: int) -> None:
        self.threads, self.room_for_indexes = threads, room_for_indexes
        self.known: dict[Part, Any] = {}
        self.size_of_known = 0
        self.waiting: list[Any] = []  # reads that are to be done in one call
        self.opened: tuple[Part, Any] | None = None

    def close(self) -> None:
        if self.opened is not None:
            self.opened[1].close()
        self.opened = None


class Part(ABC):
    shape: Shape
    dtype: DType

    @abstractmethod
    def side(self) -> Side: ...

    @abstractmethod
    def source(self, visit: Visit) -> Source | None:
        """Returns None if only a library can read the part."""

    @abstractmethod
    def read(self, box: Box, out: NDArray[Any], visit: Visit) -> None:
        """Reads the box into `out`. The read may be deferred until `finish` is called."""

    def finish(self, visit: Visit) -> None:  # noqa: B027, as most parts read at once
        pass


class ArrayPart(Part):
    """An array that its library has open."""

    def __init__(self, given: Any) -> None:
        self.array: LibraryArray = new_source(given)
        self.shape, self.dtype = self.array.shape, self.array.dtype

    def __reduce__(self) -> Any:
        return ArrayPart, (self.array.recipe(),)

    def side(self, *, as_target: bool = False) -> Side:
        array = self.array
        side = side_of(array, self.shape, self.dtype, array.chunks)
        try:
            if as_target:
                array.encoding().require_encodable()
                array.require_native_write(self.dtype)
        except NotNative:
            side = side._replace(copies=_COPIES_OF_LIBRARY)
        holds_stored = not array.is_in_local_files(as_target) or (as_target and array.shards)
        return side._replace(
            unit=array.shards or side.chunk, copies=max(side.copies, bool(holds_stored))
        )

    def source(self, visit: Visit) -> Source:
        return self.array

    def read(self, box: Box, out: NDArray[Any], visit: Visit) -> None:
        Reader(self.array, visit.threads).read(Selection(box, self.shape), out)


def side_of(source: Source | None, shape: Shape, dtype: DType, chunks: Shape | None) -> Side:
    size = _SIZE_OF_OBJECT if dtype.hasobject else max(dtype.itemsize, 1)
    chunk = chunks or contiguous_chunk(tuple(max(n, 1) for n in shape), size)
    if (encoding := encoding_of(source)) is None:
        return Side(chunk, chunk, size, _COST_OF_LIBRARY, _COPIES_OF_LIBRARY)
    return Side(chunk, chunk, size, encoding.core.decoding_cost)


def encoding_of(source: Source | None) -> Encoding | None:
    try:
        return None if source is None else source.encoding()
    except NotNative:
        return None


class Joined:
    def __init__(self, parts: Sequence[Part], axis: int = 0, dtype: DType | None = None) -> None:
        self.parts, self.axis, first = parts, axis, parts[0]
        self.dtype, self.shape = first.dtype if dtype is None else dtype, first.shape
        if len(parts) == 1:
            return
        across = first.shape[:axis], first.shape[axis + 1 :]
        for nth, part in enumerate(parts):
            if not part.shape or (part.shape[:axis], part.shape[axis + 1 :]) != across:
                raise ValueError(
                    f"source {nth} has shape {part.shape}, which cannot be joined to "
                    f"{first.shape} along axis {axis}"
                )
        self._starts = list(accumulate((part.shape[axis] for part in parts), initial=0))
        self.shape = *across[0], self._starts[-1], *across[1]

    def side(self) -> Side:
        """Returns the worst case over the parts: the largest chunks and the slowest codec."""
        filled = [part for part in self.parts if math.prod(part.shape)] or self.parts[:1]
        sides = [part.side() for part in filled]
        side = max(sides, key=lambda side: side.chunk_size)._replace(
            element_size=max(max(side.element_size for side in sides), self.dtype.itemsize),
            cost=max(side.cost for side in sides),
            copies=max(side.copies for side in sides),
        )
        if len(self.parts) == 1:
            return side
        largest = max((part.shape for part in self.parts), key=math.prod)
        return side._replace(file=tuple(max(n, 1) for n in largest))

    def shares_of(self, box: Box) -> Iterator[tuple[Part, Box, Box]]:
        """Yields each part that the box overlaps, with the overlap's slices in each of the two."""
        whole = tuple(slice(0, n) for n in lengths_of(box))
        if len(self.parts) == 1:
            yield self.parts[0], box, whole
            return
        axis, starts = self.axis, self._starts
        first, end = box[axis].start, box[axis].stop
        for nth in range(bisect_right(starts, first) - 1, bisect_left(starts, end)):
            low, high = max(first, starts[nth]), min(end, starts[nth + 1])
            if low < high:
                in_part = slice(low - starts[nth], high - starts[nth])
                yield (
                    self.parts[nth],
                    (*box[:axis], in_part, *box[axis + 1 :]),
                    (*whole[:axis], slice(low - first, high - first), *whole[axis + 1 :]),
                )

    def read(self, box: Box, out: NDArray[Any], visit: Visit) -> None:
        for part, place, share in self.shares_of(box):
            key: Any = (*share, ...)
            part.read(place, out[key], visit)
        if visit.waiting:
            visit.waiting[0][0].finish(visit)
