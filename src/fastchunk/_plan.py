"""The one way into the core for a selection of a grid, which every source of chunks takes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._elements import Zeroed, byte_order, fill_bytes
from fastchunk._selection import Integers, Picks

# A table of extents has a row for each chunk, saying where it is stored: see shard_index.hpp.
# A cell is a chunk's number, in C order, among those that the selection touches.
Extents = NDArray[np.int64]
CELL, BLOB, OFFSET, SIZE, SKIPPED = range(5)
ABSENT = -1
TO_THE_END = 2**63 - 1

# Makes the exception for a failure in the chunk at a row of the extents.
Blame = Callable[[_core.Failure, int], Exception]


class Encoding(NamedTuple):
    """How the chunks of an array are stored."""

    chunk_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    codecs: _core.Codecs
    fill_value: Any = None
    order: tuple[int, ...] | None = None  # the axes as stored, slowest first, unless in C order

    @property
    def chunk_size(self) -> int:
        return math.prod(self.chunk_shape) * self.dtype.itemsize


def touched(picks: Sequence[Picks], chunk_shape: Sequence[int]) -> list[Integers]:
    """For each axis, the coordinates of the chunks that are needed."""
    return [axis.chunks(length) for axis, length in zip(picks, chunk_shape, strict=True)]


def position_of(cell: int, coordinates: Sequence[Integers]) -> tuple[int, ...]:
    nths = np.unravel_index(cell, [len(axis) for axis in coordinates])
    return tuple(int(axis[nth]) for axis, nth in zip(coordinates, nths, strict=True))


def whole_blobs(count: int) -> Extents:
    """Extents by which blob i is the whole of chunk i."""
    extents = np.zeros((count, 5), np.int64)
    extents[:, CELL] = extents[:, BLOB] = np.arange(count)
    extents[:, SIZE] = TO_THE_END
    return extents


def decode_grid(
    encoding: Encoding,
    picks: Sequence[Picks],
    out: NDArray[Any],
    blobs: list[Any],
    blame: Blame,
    *,
    threads: int | None,
    extents: Extents | None = None,
    missing: NDArray[np.uint8] | None = None,
    end_to_end: bool = False,
) -> None:
    """Decodes into `out`, which has an axis for each of `picks`.

    With `missing`, a path that does not exist takes the fill value and is marked there.
    """
    chunk_shape, order, rows = encoding.chunk_shape, encoding.order, None
    if order is not None:
        if not end_to_end:
            extents = whole_blobs(len(blobs)) if extents is None else extents
            extents, rows = _in_stored_order(extents, touched(picks, chunk_shape), order)
        out = out.transpose(order)
        picks = [picks[axis] for axis in order]
        chunk_shape = tuple(chunk_shape[axis] for axis in order)
    fill = fill_bytes(encoding.fill_value, out.dtype)
    swaps = byte_order(encoding.dtype, out.dtype)
    plan = picks, end_to_end, fill, swaps, extents, missing, isinstance(out, Zeroed)
    try:
        _core.decode(blobs, out, encoding.codecs, chunk_shape, threads, plan)
    except _core.Failure as failure:
        row = failure.args[0]
        raise blame(failure, row if rows is None else int(rows[row])) from None


def _in_stored_order(
    extents: Extents, coordinates: Sequence[Integers], order: tuple[int, ...]
) -> tuple[Extents, NDArray[np.intp]]:
    """The extents with cells renumbered for transposed axes and sorted, and their old rows."""
    grid = [len(axis) for axis in coordinates]
    nths = np.unravel_index(extents[:, CELL], grid)
    cells = np.ravel_multi_index([nths[axis] for axis in order], [grid[axis] for axis in order])
    rows = np.argsort(cells)
    extents = extents[rows]
    extents[:, CELL] = cells[rows]
    return extents, rows
