"""Reads parts. The shares that lie in local files go to the core together, in one call."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._parts.arrays import MemoryPart
from fastchunk._parts.part import Leaf, OpenFile, Part, Share, as_array
from fastchunk._plan.boxes import Box, boxes_of, grown
from fastchunk._plan.conversion import Conversion, Unpacking, converting
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._plan.jobs import ChunkTable
from fastchunk._plan.queries import Points, Query, for_core
from fastchunk._sources.mosaic.hyperslabs import as_index
from fastchunk._sources.mosaic.mosaic import ranges_of
from fastchunk._sources.reader import Reader, left_to_caller, read_together
from fastchunk._sources.source import Source

_MOST_WAITING = 1024
_SCANNED_ELEMENTS = 2**18


class _Read(NamedTuple):
    share: Share
    query: Query
    out: NDArray[Any]
    place: tuple[NDArray[Any], Any] | None  # where `out` is copied to, if it is a temporary array


class Reads:
    """What one thread keeps from read to read. It must be closed."""

    def __init__(
        self, threads: int | None = None, *, strict: bool = False, room_for_indexes: int = 2**62
    ) -> None:
        self.threads, self._strict, self._room = threads, strict, room_for_indexes
        self.open_file = OpenFile()
        self._indexed: dict[Leaf, None] = {}  # those whose index is counted, the oldest first
        self._size_of_indexes = 0
        self._waiting: list[tuple[_Read, Source, _core.Reading]] = []

    def close(self) -> None:
        self.open_file.close()
        self._forget_indexes(0)

    def read(
        self,
        part: Part,
        query: _core.Selection | Points,
        out: NDArray[Any],
        cache_of: Callable[[Leaf], _core.Cache | None] | None = None,
    ) -> None:
        """`cache_of` is used only if the read lies in a single leaf."""
        if out.size == 0:
            return
        reads = _reads_of(part, query, out)
        first, second = next(reads), next(reads, None)
        if second is None:
            return self._read_now(first, cache_of and cache_of(first.share.leaf))
        try:
            for read in (first, second):
                self._add(read)
            for read in reads:
                self._add(read)
            return self._finish()
        finally:
            self._waiting = []

    def source_of(self, leaf: Leaf) -> Source | None:
        """Returns None unless the leaf is native, and there is room for its chunk index."""
        try:
            if leaf.index_size > self._room:
                raise NotNative("its chunk index does not fit the budget")
            if source := leaf.source(self.open_file):
                source.encoding()
        except NotNative as obstacle:
            fall_back(leaf.__str__, obstacle, self._strict)
            return None
        if leaf.index_size and leaf not in self._indexed:
            self._forget_indexes(self._room - leaf.index_size)
            self._indexed[leaf] = None
            self._size_of_indexes += leaf.index_size
        return source

    def _forget_indexes(self, room: int) -> None:
        if self._room == 2**62 or self._size_of_indexes <= room:
            return
        self._finish()
        while self._size_of_indexes > room:
            del self._indexed[leaf := next(iter(self._indexed))]
            self._size_of_indexes -= leaf.index_size
            leaf.forget_index()

    def _add(self, read: _Read) -> None:
        try:
            source = self.source_of(read.share.leaf)
            conversion = conversion_for(source, read.share) if source else None
            located = source and conversion and source.locate()
        except NotNative:
            located = None
        if not (source and located):
            return self._read_now(read, None)
        wanted = for_core(read.query, source.encoding(), self.threads)
        reading = _core.Reading(located[0], wanted, read.out, conversion, self.threads, None)
        self._waiting.append((read, source, reading))
        return self._finish() if len(self._waiting) == _MOST_WAITING else None

    def _finish(self) -> None:
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        try:
            read_together([(source, reading) for _, source, reading in waiting])
            for read, _, _ in waiting:
                _put_in_place(read)
            return
        except NotNative:  # Only a read on its own can fall back.
            pass
        for read, _, _ in waiting:
            self._read_now(read, None)

    def _read_now(self, read: _Read, cache: _core.Cache | None) -> None:
        (leaf, conversion, *_), query, out, _ = read
        is_done = False
        if source := self.source_of(leaf):
            rule = conversion and Unpacking(leaf.dtype, conversion)
            reader = Reader(source, self.threads, self._strict, cache, left_to_caller, rule)
            is_done = reader.read(query, out) is not None
        if not is_done:
            values = leaf.by_library(query, self.open_file, self.threads)
            convert(values, conversion, out, self.threads)
        _put_in_place(read)


def conversion_for(source: Source, share: Share) -> _core.Conversion | None:
    """Returns what turns the stored elements into the share's, or None if the core cannot."""
    then = share.conversion or Conversion(share.leaf.dtype)
    return converting(source.encoding().dtype, then.dtype, Unpacking(share.leaf.dtype, then))


def selection_of(share: Share) -> _core.Selection:
    return _core.Selection(tuple(map(as_index, share.indices)), share.leaf.shape)


def values_of(part: Part, key: Any = ..., threads: int | None = None) -> NDArray[Any]:
    if isinstance(part, MemoryPart) and key is ...:
        return part.values
    selection = _core.Selection(key, part.shape)
    with closing(Reads(threads)) as reads:
        reads.read(part, selection, out := np.empty(selection.shape, part.dtype))
    return out


def scanned(part: Part, threads: int | None = None) -> Iterator[tuple[Box, NDArray[Any]]]:
    """Yields all the values, a few MiB at a time."""
    if isinstance(part, MemoryPart) and 0 < part.values.size <= _SCANNED_ELEMENTS:
        yield tuple(slice(0, n) for n in part.shape), part.values
        return
    for box in boxes_of(part.shape, grown(part.chunks, part.shape, _SCANNED_ELEMENTS)):
        yield box, values_of(part, box, threads)


def have_same_values(one: Part, other: Part) -> bool:
    """NaN counts as equal to NaN."""
    if one is other or one.shape != other.shape:
        return one is other
    has_nan = one.dtype.kind in "fcmM" and other.dtype.kind in "fcmM"
    return all(
        np.array_equal(values, values_of(other, box), equal_nan=has_nan)
        for box, values in scanned(one)
    )


def _reads_of(part: Part, query: _core.Selection | Points, out: NDArray[Any]) -> Iterator[_Read]:
    shares: Iterator[tuple[Share, Query]]
    if isinstance(query, Points):
        shares = (
            (share, Points((len(share.positions[0]),), tuple(map(as_array, share.indices))))
            for share in part.shares_of_points(query.indices)
        )
    else:
        axes = ranges_of(query)
        with_all_axes: Any = [None if isinstance(i, int) else slice(None) for i in query.items]
        out = out[(*with_all_axes, ...)]
        shares = ((share, selection_of(share)) for share in part.shares(axes))
    for share, own in shares:
        if all(isinstance(axis, range) for axis in share.positions):
            key: Any = (*map(as_index, share.positions), ...)
            yield _Read(share, own, out[key], None)
        else:
            place = out, np.ix_(*map(as_array, share.positions))
            yield _Read(share, own, np.empty(own.shape, out.dtype), place)


def _put_in_place(read: _Read) -> None:
    if read.place is not None:
        result, key = read.place
        result[key] = read.out


def convert(
    values: NDArray[Any], conversion: Conversion | None, out: NDArray[Any], threads: int | None
) -> None:
    if conversion is None or not conversion.operations:
        out[...] = values if conversion is None else values.view(conversion.dtype)
        return
    array = _core.Array(Encoding(values.shape, values.dtype, ()), values.shape, "C", None)
    everything = _core.Selection(..., values.shape)
    reading = _core.Reading(array, everything, out, conversion.core, threads, None)
    reading.decode(ChunkTable([np.ravel(values).view(np.uint8)]))
