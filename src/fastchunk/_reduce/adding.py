"""Adds a tile's values to its totals.

Chunks in local files are reduced as they are decoded. Any others are read in slabs first, because
they arrive in an order that would change the bits of the result.
"""

import math
from collections.abc import Iterator
from contextlib import closing
from itertools import product
from typing import Any

import numpy as np

from fastchunk import _core
from fastchunk._parts.composed import Converted
from fastchunk._parts.part import Axis, Leaf, Share, as_array, taken
from fastchunk._parts.reads import Reads, conversion_for, selection_of
from fastchunk._plan.boxes import Box, grown
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._plan.queries import Points, targets_of
from fastchunk._progress import Progress
from fastchunk._reduce.request import Request
from fastchunk._reduce.tiles import Tile
from fastchunk._sources.mosaic.hyperslabs import as_range_if_even
from fastchunk._sources.source import Source

_SLAB, _MOST_CHUNKS_PER_SLAB, _MOST_SHARES = 32 * 2**20, 4096, 1024


def filled_tile(
    request: Request,
    box: Box,
    stretch: tuple[int, range] | None,
    threads: int | None,
    strict: bool,
    progress: Progress,
) -> Tile:
    by_slabs: set[Leaf] = set()
    with closing(Reads(threads, strict=strict)) as reads:
        while True:
            adder = _Adder(tile := Tile(request, box, stretch), reads)
            progress.under_way = adder.size_done
            try:
                adder.add_all(by_slabs)
            except NotNative as obstacle:  # A chunk needs its library, so the tile starts again.
                if adder.failed_leaf is None:
                    raise
                fall_back(adder.failed_leaf.__str__, obstacle, strict)
                by_slabs.add(adder.failed_leaf)
                continue
            progress.under_way = int
            progress.advance(adder.size_done())
            return tile


class _Adder:
    def __init__(self, tile: Tile, reads: Reads) -> None:
        self._tile, self._reads, self._reduction = tile, reads, _core.Reduction(tile)
        self._waiting: list[tuple[Leaf, Source, Any]] = []
        self.failed_leaf: Leaf | None = None

    def size_done(self) -> int:
        return self._reduction.done * self._tile.dtype.itemsize

    def add_all(self, by_slabs: set[Leaf]) -> None:
        for share in self._tile.part.all_shares() if self._tile.measures else ():
            if share.leaf in by_slabs or not self._add_located(share):
                self._add_in_slabs(share)
            if len(self._waiting) == _MOST_SHARES:
                self._finish()
        self._finish()

    def _add_located(self, share: Share) -> bool:
        if (source := self._reads.source_of(share.leaf)) is None:
            return False
        try:
            located = (conversion := conversion_for(source, share)) and source.locate()
        except NotNative:
            return False
        if located:
            described = *located, selection_of(share), _contiguous(share.positions), conversion
            self._waiting.append((share.leaf, source, described))
        return bool(located)

    def _finish(self) -> None:
        waiting, self._waiting = self._waiting, []
        try:
            self._reduction.add([described for *_, described in waiting], self._reads.threads)
        except _core.Failure as failure:
            self.failed_leaf, source, _ = waiting[failure.job]
            raise _error_for(source, failure) from None
        finally:
            for _, source, _ in waiting:
                source.require_still_open()

    def _add_in_slabs(self, share: Share) -> None:
        leaf, dtype = share.leaf, self._tile.dtype
        part = Converted(leaf, share.conversion) if share.conversion else leaf
        most = min(
            _SLAB // dtype.itemsize, _MOST_CHUNKS_PER_SLAB * math.prod(leaf.chunks or leaf.shape)
        )
        spans = grown(leaf.chunks, leaf.shape, most)
        for stretches in product(*map(_stretches, share.indices, spans)):
            slab = share._replace(indices=list(map(taken, share.indices, stretches)))
            selection = selection_of(slab)
            self._reads.read(part, selection, values := np.empty(selection.shape, dtype))
            array = _core.Array(Encoding(values.shape, dtype, ()), values.shape, "C", None)
            positions = _contiguous(list(map(taken, share.positions, stretches)))
            stored, everything = values.reshape(-1).view("u1"), _core.Selection(..., values.shape)
            self._reduction.add([(array, stored, everything, positions, None)], self._reads.threads)


def _stretches(indices: Axis, span: int) -> Iterator[Axis]:
    """Yields the positions of the indices that lie in each stretch of `span`."""
    if isinstance(indices, range):
        start = 0
        while start < len(indices):
            within = indices[start] % span
            room = span - 1 - within if indices.step > 0 else within
            yield range(start, start := min(start + room // abs(indices.step) + 1, len(indices)))
        return
    order = np.argsort(indices, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(indices[order] // span)) + 1):
        # Repeated indices must not make a slab larger.
        yield from (as_range_if_even(own[at : at + span]) for at in range(0, len(own), span))


def _contiguous(axes: Any) -> list[Axis]:
    return [
        a if isinstance(a, range) else np.ascontiguousarray(as_array(a), np.int64) for a in axes
    ]


def _error_for(source: Source, failure: _core.Failure) -> Exception:
    """Names the chunk as a read of it alone would."""
    encoding = source.encoding()
    corner = tuple(
        np.array([at * n]) for at, n in zip(failure.position, encoding.chunk_shape, strict=True)
    )
    query = Points((1,), corner) if corner else _core.Selection(..., ())
    failure.chunk = failure.blob = 0
    return source.error_for(failure, targets_of(query, encoding, 1))
