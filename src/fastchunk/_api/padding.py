"""Reads boxes that extend beyond the array, and pads the parts that lie outside it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastchunk._core import new_result
from fastchunk._plan.queries import boxes_in, checked_boxes
from fastchunk._sources.reader import Reader, destination_of
from fastchunk._sources.source import LibraryArray


def read_padded(
    reader: Reader[LibraryArray],
    starts: ArrayLike,
    shape: Iterable[int],
    pad: Any,
    out: Any,
    dtype: DTypeLike | None,
) -> NDArray[Any]:
    """Reads boxes, and fills the parts that lie outside the array with `pad`.

    Each box is moved inside the array, so that one call can read them all. Its values are then
    shifted back and padded.
    """
    source = reader.source
    corners, box_shape = checked_boxes(len(source.shape), starts, shape)
    result, dtype = destination_of(source, (len(corners), *box_shape), out, dtype)
    padding = np.empty((), dtype)
    padding[...] = pad  # This raises for a value that does not fit, before anything is written.
    if result is None:
        result = new_result((len(corners), *box_shape), dtype)
    lengths, limits = np.array(box_shape, np.int64), np.array(source.shape, np.int64)
    corners, inner = np.clip(corners, -lengths, limits), np.minimum(lengths, limits)
    moved = np.clip(corners, 0, limits - inner)
    reader.read(boxes_in(source.shape, moved, inner), result[:, *map(slice, inner)])
    firsts, stops = np.maximum(corners, 0), np.minimum(corners + lengths, limits)
    for nth in np.flatnonzero((stops - firsts < lengths).any(axis=1)):
        box, first, stop = result[nth], firsts[nth], stops[nth]
        inside = box[*map(slice, first - moved[nth], stop - moved[nth])].copy()
        box[...] = padding
        box[*map(slice, first - corners[nth], stop - corners[nth])] = inside
    return result if out is None else out
