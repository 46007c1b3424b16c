"""The source of a copy: one array, or several that are joined along an axis."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, cast

from numpy.typing import NDArray

from fastchunk._api.adapt import new_source
from fastchunk._copy.plan import Chunking
from fastchunk._copy.slabs import Box, lengths_of
from fastchunk._core import Selection
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Encoding, Shape, contiguous_chunk
from fastchunk._plan.errors import NotNative
from fastchunk._sources.mosaic.hyperslabs import Stripes, as_index, whole
from fastchunk._sources.mosaic.mosaic import Mosaic, Tile
from fastchunk._sources.reader import Reader
from fastchunk._sources.source import LibraryArray, Source

# When a part falls back to its library, decoding is assumed to be this many times slower than LZ4,
# and to make up to two extra copies of the values.
_COST_OF_LIBRARY, _COPIES_OF_LIBRARY = 12, 2
_SIZE_OF_OBJECT = 128  # the estimated bytes for an object element, such as a string


class SourcesInUse:
    """What one thread keeps open or in memory from slab to slab."""

    def __init__(self, threads: int | None, room_for_indexes: int) -> None:
        self.threads, self.room_for_indexes = threads, room_for_indexes
        self.known: dict[Part, Any] = {}
        self.size_of_known = 0
        self.waiting: list[Any] = []  # reads that are to be done in one call
        self.finish_reads: Callable[[], None] | None = None  # does those reads
        self.opened: tuple[Part, Any] | None = None

    def close(self) -> None:
        if self.opened is not None:
            self.opened[1].close()
        self.opened = None


class Part(ABC):
    shape: Shape
    dtype: DType

    @abstractmethod
    def chunking(self) -> Chunking: ...

    @abstractmethod
    def source(self, in_use: SourcesInUse) -> Source | None:
        """Returns None if only a library can read the part."""

    @abstractmethod
    def read(self, box: Box, out: NDArray[Any], in_use: SourcesInUse) -> None:
        """Reads the box into `out`. The read may be deferred until `in_use.finish_reads`."""


class ArrayPart(Part):
    """An array that its library has open."""

    def __init__(self, given: Any) -> None:
        self.array: LibraryArray = new_source(given)
        self.shape, self.dtype = self.array.shape, self.array.dtype

    def __reduce__(self) -> Any:
        return ArrayPart, (self.array.recipe(),)

    def chunking(self, *, as_target: bool = False) -> Chunking:
        array = self.array
        chunking = chunking_of(array, self.shape, self.dtype, array.chunks)
        try:
            if as_target:
                array.encoding().require_encodable()
                array.require_native_write(self.dtype)
        except NotNative:
            chunking = chunking._replace(copies=_COPIES_OF_LIBRARY)
        holds_stored = not array.is_in_local_files(as_target) or (as_target and array.shards)
        return chunking._replace(
            unit=array.shards or chunking.chunk, copies=max(chunking.copies, bool(holds_stored))
        )

    def source(self, in_use: SourcesInUse) -> Source:
        return self.array

    def read(self, box: Box, out: NDArray[Any], in_use: SourcesInUse) -> None:
        Reader(self.array, in_use.threads).read(Selection(box, self.shape), out)


def chunking_of(
    source: Source | None, shape: Shape, dtype: DType, chunks: Shape | None
) -> Chunking:
    size = _SIZE_OF_OBJECT if dtype.hasobject else max(dtype.itemsize, 1)
    chunk = chunks or contiguous_chunk(tuple(max(n, 1) for n in shape), size)
    if (encoding := encoding_of(source)) is None:
        return Chunking(chunk, chunk, size, _COST_OF_LIBRARY, _COPIES_OF_LIBRARY)
    return Chunking(chunk, chunk, size, encoding.core.decoding_cost)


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
        *starts, length = accumulate((part.shape[axis] for part in parts), initial=0)
        self.shape = *across[0], length, *across[1]
        before, after = map(whole, across)
        tiles = [
            Tile((*before, Stripes(start, 1, 1, part.shape[axis]), *after))
            for start, part in zip(starts, parts, strict=True)
        ]
        self._mosaic = Mosaic(self.shape, tiles)

    def chunking(self) -> Chunking:
        """Returns the worst case over the parts: the largest chunks and the slowest codec."""
        filled = [part for part in self.parts if math.prod(part.shape)] or self.parts[:1]
        chunkings = [part.chunking() for part in filled]
        chunking = max(chunkings, key=lambda chunking: chunking.chunk_size)._replace(
            element_size=max(
                max(chunking.element_size for chunking in chunkings), self.dtype.itemsize
            ),
            cost=max(chunking.cost for chunking in chunkings),
            copies=max(chunking.copies for chunking in chunkings),
        )
        if len(self.parts) == 1:
            return chunking
        largest = max((part.shape for part in self.parts), key=math.prod)
        return chunking._replace(file=tuple(max(n, 1) for n in largest))

    def shares_of(self, box: Box) -> Iterator[tuple[Part, Box, Box]]:
        """Yields each part that the box overlaps, with the overlap's slices in each of the two."""
        if len(self.parts) == 1:
            yield self.parts[0], box, tuple(slice(0, n) for n in lengths_of(box))
            return
        for tile, *ranges in self._mosaic.overlaps(Selection(box, self.shape)):
            in_box, in_part = (cast(Box, tuple(map(as_index, axes))) for axes in ranges)
            yield self.parts[tile], in_part, in_box

    def read(self, box: Box, out: NDArray[Any], in_use: SourcesInUse) -> None:
        for part, in_part, in_box in self.shares_of(box):
            key: Any = (*in_box, ...)
            part.read(in_part, out[key], in_use)
        if in_use.finish_reads is not None:
            in_use.finish_reads()
