"""Cuts a query into a read of each part."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import takewhile
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fastchunk._core import Selection
from fastchunk._plan.encoding import Shape
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Boxes, Points, Query
from fastchunk._sources.mosaic import hyperslabs
from fastchunk._sources.mosaic.hyperslabs import Hyperslab, Stripes, as_index
from fastchunk._sources.source import Source

# Up to this many tiles, trying each is no slower than filtering them by bounds with NumPy.
_FEW_TILES = 16

Afterwards = Callable[[], object] | None


class Tile(NamedTuple):
    """Says which elements of the mosaic are which elements of one part."""

    in_mosaic: Hyperslab
    in_part: Hyperslab | None = None  # None for all of it


class Overlap(NamedTuple):
    """The elements of a selection that lie in one tile, along each axis."""

    tile: int
    in_result: tuple[Any, ...]
    in_tile: tuple[Any, ...]


class PartReads(Protocol):
    def part(self, tile: int) -> Source | None:
        """Returns None if the part is missing, and so reads as the fill value."""

    def read(self, part: Source, query: Query, out: NDArray[Any], then: Afterwards) -> None:
        """Reads from `part` into `out`, either now or as late as `finish`.

        If `out` is a temporary array, `then` is called afterwards to copy its values to the result.
        """

    def fill(self, query: Query, out: NDArray[Any]) -> None: ...

    def finish(self) -> None: ...


class _Part(NamedTuple):
    source: Source
    hyperslab: Hyperslab
    folds: dict[int, list[int]]  # maps each of its axes longer than 1 to axes of the mosaic


class Mosaic:
    """Where two tiles overlap, the later one wins."""

    def __init__(self, shape: Shape, tiles: list[Tile]) -> None:
        self.shape, self.tiles = shape, tiles

    def read(self, query: Query, out: NDArray[Any], reads: PartReads) -> None:
        if isinstance(query, Points):
            self._read_points(query, out, reads)
        elif isinstance(query, Boxes):
            for box, in_result in query.one_by_one():
                if out[in_result].size:
                    self._select(Selection(box, self.shape), out[in_result], reads)
        else:
            self._select(query, out, reads)
        reads.finish()

    def overlaps(self, selection: Selection) -> Iterator[Overlap]:
        items = ranges_of(selection)
        for tile in self._tiles_near(items):
            along = map(hyperslabs.share_of, items, self.tiles[tile].in_mosaic)
            if len(found := list(takewhile(lambda share: len(share[0]), along))) == len(items):
                yield Overlap(tile, *zip(*found, strict=True))

    def shifts_into(self, tile: int, part_shape: Shape) -> list[tuple[int, int, int]] | None:
        """Returns what `Selection.shifted` takes, if the tile is a box that no other meets."""
        in_mosaic, in_part = self.tiles[tile]
        in_part = in_part or hyperslabs.whole(part_shape)
        pairs = list(zip(in_mosaic, in_part, strict=False))
        is_shifted = len(in_mosaic) == len(in_part) and all(
            ours.count_ == theirs.count_ == 1 and ours.block == theirs.block
            for ours, theirs in pairs
        )
        if not (is_shifted and self._are_disjoint):
            return None
        return [(ours.start, ours.stop, theirs.start - ours.start) for ours, theirs in pairs]

    def _select(
        self, selection: Selection, result: NDArray[Any], reads: PartReads, must_fill: bool = False
    ) -> None:
        out = result.reshape([len(item) for item in ranges_of(selection)])
        overlaps = list(self.overlaps(selection))
        covered = [overlap.in_result for overlap in overlaps]
        if must_fill := must_fill or not hyperslabs.covers(covered, out.shape):
            reads.fill(selection, result)
        for overlap in overlaps:
            if (part := self._part(overlap.tile, reads)) is not None:
                _read_overlap(self.tiles[overlap.tile], part, overlap, out, reads)
                if not self._are_disjoint:
                    reads.finish()
            elif not must_fill:
                reads.finish()
                return self._select(selection, result, reads, must_fill=True)
        return None

    def _read_points(self, points: Points, out: NDArray[Any], reads: PartReads) -> None:
        reads.fill(points, out)
        for tile in self._tiles_near(list(points.indices)):
            in_mosaic = self.tiles[tile].in_mosaic
            located = list(map(Stripes.locate, in_mosaic, points.indices))
            held = np.flatnonzero(np.logical_and.reduce([is_held for is_held, _ in located]))
            if (count := len(held)) and (part := self._part(tile, reads)):
                indices = []
                for axis, stripes in enumerate(part.hyperslab):
                    ranks = np.zeros(count, np.int64)
                    for ours in part.folds.get(axis, ()):
                        ranks = ranks * in_mosaic[ours].length + located[ours][1][held]
                    indices.append(stripes.at(ranks))
                values = np.empty(count, out.dtype)
                then = partial(out.__setitem__, held, values)
                reads.read(part.source, Points((count,), tuple(indices)), values, then)

    @cached_property
    def _bounds(self) -> NDArray[np.int64]:
        bounds = [[(axis.start, axis.stop) for axis in tile.in_mosaic] for tile in self.tiles]
        return np.array(bounds).reshape(-1, len(self.shape), 2)

    @cached_property
    def _are_disjoint(self) -> bool:
        return hyperslabs.are_disjoint(self._bounds)

    def _tiles_near(self, items: list[Any]) -> list[int]:
        if len(self.tiles) <= _FEW_TILES:
            return list(range(len(self.tiles)))
        ends = [(i[0], i[-1]) if isinstance(i, range) else (i.min(), i.max()) for i in items]
        least, most = np.sort(ends).T
        is_near = ((self._bounds[..., 0] <= most) & (self._bounds[..., 1] > least)).all(axis=1)
        near: list[int] = np.flatnonzero(is_near).tolist()
        return near

    def _part(self, tile: int, reads: PartReads) -> _Part | None:
        return None if (source := reads.part(tile)) is None else self.require_fit(tile, source)

    def require_fit(self, tile: int, source: Source) -> _Part:
        in_mosaic, in_part = self.tiles[tile]
        in_part = in_part or hyperslabs.whole(source.shape)
        folds = hyperslabs.paired_axes(in_mosaic, in_part)
        fits = len(in_part) == len(source.shape) > 0 and all(
            axis.stop <= length for axis, length in zip(in_part, source.shape, strict=True)
        )
        if folds is None or not fits:
            raise NotNative(f"the part {source.name()} has another shape than its place")
        return _Part(source, in_part, folds)


def ranges_of(selection: Selection) -> list[Any]:
    return [range(i, i + 1) if isinstance(i, int) else i for i in selection.items]


def _read_overlap(
    tile: Tile, part: _Part, overlap: Overlap, out: NDArray[Any], reads: PartReads
) -> None:
    key: list[Any] = [axis.start for axis in part.hyperslab]
    for axis, ours in part.folds.items():
        ranks = [overlap.in_tile[n] for n in ours]
        lengths = [tile.in_mosaic[n].length for n in ours]
        key[axis] = as_index(hyperslabs.taken_from(part.hyperslab[axis], ranks, lengths))
    chosen, axes = Selection(tuple(key), part.source.shape), overlap.in_result
    if all(isinstance(axis, range) for axis in axes):
        in_result: Any = tuple(map(as_index, axes))
        # Read straight into the result if the reshape gives a view. It gives a copy if the axes
        # that it merges are not evenly spaced in the result.
        if np.may_share_memory(view := out[in_result].reshape(chosen.shape), out):
            return reads.read(part.source, chosen, view, None)
    else:
        in_result = np.ix_(*map(np.asarray, axes))
    values = np.empty(chosen.shape, out.dtype)
    paired = {axis for ours in part.folds.values() for axis in ours}
    spread = values.reshape([len(at) if n in paired else 1 for n, at in enumerate(axes)])
    return reads.read(part.source, chosen, values, partial(out.__setitem__, in_result, spread))
